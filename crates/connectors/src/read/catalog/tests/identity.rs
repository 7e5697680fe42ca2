//! Files that are renamed, copied, replaced or removed.

use super::{INTERVAL, NONE, World, follow, gzip, lines};
use crate::TextLines;

#[test]
fn a_file_that_is_moved_by_copying_it_with_its_date_is_not_read_again() {
    let mut world = lines();
    world.write("t", "1\n");
    world.step();
    let date = world.path("t").metadata().unwrap().modified().unwrap();
    world.write("done/u", "1\n");
    world.set_date("done/u", date);
    world.remove("t");
    assert_eq!([world.step(), world.step_after(100)], [NONE; 2]);
}

#[test]
fn files_with_equal_contents_are_each_read() {
    let mut world = lines();
    for name in ["beat", "beat-2", "day=1/part", "day=2/part"] {
        world.write(name, "ok\n");
    }
    assert_eq!(world.step(), ["ok"; 4]);
    for number in 2..20 {
        world.remove(&format!("beat-{number}"));
        world.write(&format!("beat-{}", number + 1), "ok\n");
        assert_eq!(world.step(), ["ok"]);
    }
}

#[test]
fn a_compressed_copy_is_never_read_beside_its_original() {
    let mut world = lines();
    world.write("t", "\u{feff}1\n2\n");
    world.write("t.gz", gzip(world.contents("t")));
    world.look();
    world.poll(0, 1);
    world.look();
    world.now += INTERVAL * 1000;
    world.look();
    world.remove("t");
    world.restore();
    assert_eq!([world.step(), world.step_after(100)].concat(), ["2"]);
    world.assert_rejected(&[]);
}

#[test]
fn a_longer_copy_that_is_written_over_a_file_gives_only_what_is_new() {
    let mut world = lines();
    world.write("t", "1\n2\n3\n");
    world.step();
    world.write("t", "");
    for (piece, new) in [("1\n2", &[][..]), ("\n3\n4\n", &["4"])] {
        assert_eq!(world.step(), NONE);
        world.append("t", piece);
        assert_eq!(world.step(), new);
    }
}

#[test]
fn a_file_whose_new_records_cannot_be_told_is_refused_until_it_is_renamed() {
    for (contents, is_removed, cause) in [
        ("1\n9\n3\n", false, "differs further on"),
        ("1\n", false, "may be a part of it"),
        ("1\n2\n", true, "had been removed"),
        ("1\n9\n3\n", true, "differs further on"),
        ("1\n", true, "may be a part of it"),
        ("0\n1\n2\n", false, "has the first record of"),
    ] {
        let mut world = lines();
        world.write("t", "1\n2\n");
        world.step();
        if is_removed {
            world.remove("t");
            world.step();
        }
        world.write("t", contents);
        if world.try_look().is_ok() {
            world.now += INTERVAL * 600;
        }
        world.assert_refuses("/t are new");
        world.assert_refuses(cause);
        world.rename("t", "other");
        world.restore();
        assert_eq!(world.step(), contents.lines().collect::<Vec<_>>());
    }
}

#[test]
fn an_input_may_be_missing_for_any_time() {
    let mut world = lines();
    world.write("t", "1\n2\n");
    world.step();
    let (inbox, away) = (world.path(""), world.folder.path().join("away"));
    std::fs::rename(&inbox, &away).unwrap();
    world.step();
    world.restore();
    world.step_after(1_000_000);
    std::fs::rename(away, inbox).unwrap();
    world.append("t", "3\n");
    assert_eq!(world.step(), ["3"]);
    world.assert_rejected(&[]);
}

#[test]
fn a_file_that_goes_before_it_is_read_is_reported_and_read_if_it_comes_back() {
    let mut world = lines();
    world.write("t", "1\n2\n");
    world.look();
    world.poll(0, 1);
    world.rename("t", "../t");
    world.restore();
    world.step();
    world.assert_rejected(&[]);
    world.step_after(10);
    world.step_after(10);
    world.assert_rejected(&["no longer there: 2 of its 4 bytes are lost"]);
    assert!(!world.holds_watermark());
    world.rename("../t", "t");
    assert_eq!(world.step(), ["2"]);
}

#[test]
fn what_is_remembered_of_files_that_have_gone_is_bounded() {
    let mut world = lines();
    for batch in 0..8 {
        let names: Vec<_> = (0..250).map(|file| format!("{batch}-{file}")).collect();
        names.iter().for_each(|name| world.write(name, format!("{name}\n")));
        assert_eq!(world.step().len(), 250);
        names.iter().for_each(|name| world.remove(name));
    }
    let remembered = world.state.seen.catalog.as_ref().unwrap().entries.len();
    assert_eq!([remembered, world.state.splits.len()], [1000; 2]);
    world.assert_rejected(&[]);
}

#[test]
fn a_backfill_that_is_resumed_with_follow_gives_each_record_once() {
    let mut world = World::new(TextLines::new);
    for name in ["a", "b", "c"] {
        world.write(name, format!("{name}1\n{name}2\n"));
    }
    world.look();
    world.append("a", "a3\n");
    while world.poll(0, 1) {}
    world.poll(1, 1);
    world.append("b", "b3\n");
    world.write("c.1.gz", gzip("c1\nc2\nc3\n"));
    world.write("c", "d1\n");
    world.restore_as(follow);
    world.step();
    world.state.records.sort();
    assert_eq!(world.state.records.concat(), "a1a2a3b1b2b3c1c2c3d1");
}

#[test]
fn a_followed_job_that_is_resumed_without_follow_reads_what_there_is_and_ends() {
    let mut world = lines();
    world.write("a", "1\n2");
    world.step();
    world.write("b", "3");
    world.restore_as(TextLines::new);
    assert_eq!(world.step(), ["2", "3"]);
    assert_eq!(world.ids(), [0; 0]);
}
