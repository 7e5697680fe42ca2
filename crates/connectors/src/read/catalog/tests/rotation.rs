//! Logs that are rotated.

use super::{NONE, World, follow, gzip, lines};
use crate::TextLines;

/// Follows `app.log` alone, and has read its first line.
fn one_log() -> World<TextLines> {
    let mut world = World::new(|inbox| follow(inbox.join("app.log")));
    world.write("app.log", "1");
    world.look();
    world.append("app.log", "\n");
    assert_eq!(world.step(), ["1"]);
    world
}

#[test]
fn generations_that_no_input_names_are_read_from_the_followed_one_on() {
    let mut world = one_log();
    world.deliver("app.log.3", "older\n");
    world.write("app.log.pos", "no log\n");
    world.append("app.log", "2\n");
    world.write("app.log.2.gz", gzip(world.contents("app.log")));
    world.remove("app.log");
    world.write("app.log.1", "3\n");
    world.write("app.log", "4\n");
    assert_eq!(world.step(), ["2", "4", "3"]);
    assert_eq!(world.step_after(100), NONE);
}

#[test]
fn a_generation_is_read_though_no_look_saw_it_under_the_name_of_its_log() {
    let mut world = one_log();
    world.rename("app.log", "app.log-20240101");
    world.step();
    world.write("app.log-20240102", "2\n");
    world.write("app.log", "3\n");
    assert_eq!(world.step(), ["3", "2"]);
}

#[test]
fn a_writer_may_go_on_in_a_log_that_has_been_renamed() {
    let mut world = one_log();
    world.append("app.log", "2");
    world.rename("app.log", "old");
    assert_eq!(world.step(), NONE);
    world.append("old", "2\n");
    assert_eq!(world.step(), ["22"]);
}

#[test]
fn a_reader_never_takes_a_refilled_log_for_the_old_one() {
    let mut world = lines();
    let [old, new] = ["old\n", "new\n"].map(|line| line.repeat(50_000));
    world.write("log", &old);
    world.look();
    world.poll(0, 1);
    world.write("log.1", old);
    world.write("log", new);
    world.read();
    world.step();
    let (old, new) = world.state.records.split_at(50_000);
    assert!(old.iter().all(|it| it == "old") && new == vec!["new"; 50_000]);
}

#[test]
fn what_a_log_gains_between_its_copying_and_its_truncation_is_read_or_reported() {
    for reads in [true, false] {
        let mut world = lines();
        world.write("log", "1\n2\n");
        world.write("log.1", "1\n");
        if reads {
            drop(world.step())
        } else {
            world.look()
        }
        world.write("log", "3\n");
        world.look();
        world.step_after(10);
        assert_eq!(world.state.records, if reads { &["1", "2", "3"][..] } else { &["1", "3"] });
        world.assert_rejected(if reads { &[] } else { &["2 bytes are lost"] });
    }
}

#[test]
fn a_shorter_copy_of_a_truncated_log_takes_over_in_any_form() {
    // The wait is between the truncation and the compression.
    for (input, wait) in
        [("", None), ("", Some(0)), ("", Some(10)), ("log", None), ("log", Some(0))]
    {
        for reads in [true, false] {
            let mut world = World::new(|inbox| follow(inbox.join(input)));
            world.write("log", "1\n");
            world.write("log.1", "1\n");
            world.append("log", "2\n");
            world.look();
            if reads {
                world.read();
            }
            world.write("log", "3\n");
            world.look();
            if let Some(seconds) = wait {
                world.step_after(seconds);
                world.write("log.1.gz", gzip("1\n"));
                world.remove("log.1");
            }
            [0, 10, 100, 100].into_iter().for_each(|seconds| drop(world.step_after(seconds)));
            world.state.records.sort();
            assert_eq!(world.state.records.concat(), if reads { "123" } else { "13" });
            world.assert_rejected(if reads { &[] } else { &["2 bytes are lost"] });
            assert!(!world.holds_watermark(), "{input} {wait:?} {reads}");
        }
    }
}

#[test]
fn a_log_is_found_in_a_subfolder_and_under_a_name_that_begins_like_its_own() {
    for name in ["old/app.log.1", "old/app.log.1.gz", "app-1.log.gz", "2024-05/app-17-1.log.gz"] {
        let mut world = one_log();
        world.append("app.log", "2\n");
        world.write("other/app.log", "not ours\n");
        world.write("other/app.log.1", "not ours\n");
        world.write(name, gzip("1\n2\n"));
        if !name.ends_with(".gz") {
            world.rename("app.log", name);
        }
        world.deliver("app.log", "3\n");
        assert_eq!([world.step(), world.step_after(100)].concat(), ["2", "3"], "{name}");
        world.assert_rejected(&[]);
    }
}

#[test]
fn a_linked_log_is_followed_beside_its_target() {
    let mut world = lines();
    world.write("../pods/0.log", "1\n");
    std::os::unix::fs::symlink("../pods/0.log", world.path("c.log")).unwrap();
    world.step();
    world.append("c.log", "2\n");
    world.rename("../pods/0.log", "../pods/0.log.20240517");
    world.write("../pods/0.log", "3\n");
    assert_eq!([world.step(), world.step()].concat(), ["2", "3"]);
    world.append("../pods/0.log.20240517", "4\n");
    assert_eq!([world.step(), world.step_after(100)].concat(), ["4"]);
    world.assert_rejected(&[]);
}

#[test]
fn a_log_that_is_rotated_out_of_sight_is_reported_unless_it_is_put_back() {
    for (is_live, is_put_back) in [(true, false), (true, true), (false, false), (false, true)] {
        let mut world = one_log();
        if !is_live {
            world.step_after(100);
            world.write("app.log.1.xz", "whatever xz makes");
        }
        world.append("app.log", "2\n");
        world.rename("app.log", "../far");
        world.write("app.log", "3\n");
        assert_eq!(world.step(), ["3"]);
        if is_put_back {
            world.write("app.log.1", world.contents("../far"));
        }
        let rest = [world.step_after(10), world.step_after(100)].concat();
        assert_eq!(rest, if is_put_back { &["2"][..] } else { &[] });
        world.assert_rejected(if is_put_back {
            &[]
        } else {
            &["app.log: a new file has this name"]
        });
    }
}

#[test]
fn the_name_of_a_slow_upload_may_be_used_again() {
    let mut world = one_log();
    world.step_after(100);
    world.write("app.log", "2\n");
    assert_eq!([world.step(), world.step_after(100)].concat(), ["2"]);
    world.assert_rejected(&[]);
}

#[test]
fn generations_may_begin_with_the_same_line() {
    let mut world = lines();
    world.write("log", "start\n1\n");
    world.step();
    world.rename("log", "log.1");
    world.write("log", "start\n2\n");
    assert_eq!(world.step(), ["start", "2"]);
}

#[test]
fn a_mirror_of_rotated_logs_gives_each_generation_once() {
    let mut world = lines();
    world.deliver("log.1", "a\n");
    world.deliver("log", "b\n");
    world.step();
    let date = world.path("log.1").metadata().unwrap().modified().unwrap();
    world.deliver("log", "c\n");
    world.deliver("log.1", "b\n");
    assert_eq!([world.step(), world.step_after(12)].concat(), ["c"]);
    world.deliver("log.2.gz", gzip("a\n"));
    world.set_date("log.2.gz", date);
    assert_eq!([world.step(), world.step_after(100)], [NONE; 2]);
}

#[test]
fn the_zeros_in_a_log_that_was_truncated_under_its_writer_are_passed_over() {
    for zeros in [5, 65_536, 65_537, 200_000] {
        let mut world = World::new(|inbox| follow(inbox).split_size(1000).max_record_size(100));
        world.write("log", vec![0; zeros]);
        world.append("log", "1\n2\n");
        assert_eq!(world.step(), ["1", "2"]);
        world.assert_rejected(&[]);
    }
}
