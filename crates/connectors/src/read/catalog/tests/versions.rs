//! Files that come again with more records, or in another form.

use super::{NONE, World, follow, gzip, lines};
use crate::TextLines;

/// Lines with these numbers.
fn numbers(range: std::ops::Range<usize>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_file_that_is_set_aside_for_a_longer_version_gives_only_what_is_new() {
    for (input, backup) in [("", "a~"), ("", "a.1"), ("a", "a.bak"), ("[a]", "a~")] {
        for looks_between in [false, true] {
            let mut world = World::new(|inbox| follow(inbox.join(input)));
            world.write("a", "1\n2\n");
            world.step();
            world.rename("a", backup);
            if looks_between {
                world.step();
            }
            world.write("a", "1\n2\n3\n");
            assert_eq!([world.step(), world.step_after(100)].concat(), ["3"]);
            world.remove("a");
            world.step();
            world.rename(backup, "kept");
            assert_eq!([world.step(), world.step_after(100)], [NONE; 2]);
            world.assert_rejected(&[]);
        }
    }
}

#[test]
fn an_edit_is_refused_though_the_earlier_version_is_kept() {
    let mut world = lines();
    world.write("a", "1\n2\n");
    world.step();
    world.rename("a", "a~");
    world.write("a", "1\n9\n");
    world.assert_refuses("a~, but differs further on");
    world.write("a", "1\n2\n3\n");
    assert_eq!(world.step(), ["3"]);
    world.append("a~", "4\n");
    world.assert_refuses("a~ are new");
}

#[test]
fn an_upload_that_is_repeated_slowly_is_not_read_again() {
    let mut world = lines();
    world.write("a", "1\n2\n");
    world.step();
    world.remove("a");
    world.step();
    world.write("a", "1\n");
    assert_eq!(world.step(), NONE);
    world.append("a", "2\n3\n");
    world.assert_refuses("had been removed");
}

#[test]
fn a_backup_beside_the_input_is_not_read() {
    let mut world = World::new(|inbox| follow(inbox.join("a")));
    world.deliver("a", "1\n");
    world.step();
    world.deliver("a.20240517", "1\n");
    world.deliver("a", "1\n2\n");
    assert_eq!([world.step(), world.step_after(100)].concat(), ["2"]);
}

#[test]
fn of_a_file_and_its_compressed_twin_the_longer_is_read() {
    for (count, mark, pause) in
        [(3, "", 0), (3, "\u{feff}", 100), (20_000, "", 100), (3, "\u{feff}", 0)]
    {
        for names in [["t", "t.gz"], ["t.gz", "t"]] {
            let mut world = lines();
            let append = |world: &mut World<TextLines>, name: &str, text: String| {
                world.append(name, if name == "t" { text.into_bytes() } else { gzip(text) });
                [0, 31, pause].into_iter().for_each(|seconds| drop(world.step_after(seconds)));
            };
            for name in names {
                append(&mut world, name, mark.to_owned() + &numbers(0..count));
            }
            append(&mut world, names[1], numbers(count..count + 2));
            append(&mut world, names[0], numbers(count..count + 4));
            assert!(
                world.state.records.iter().eq(numbers(0..count + 4).lines()),
                "{names:?} {count}"
            );
            world.assert_rejected(&[]);
        }
    }
}

#[test]
fn a_file_that_is_unpacked_in_place_goes_on() {
    for (mark, is_closed) in [("", false), ("", true), ("\u{feff}", false), ("\u{feff}", true)] {
        let (mut world, text) = (lines(), format!("{mark}one\ntwo\n"));
        world.write("t.gz", gzip(&text));
        world.step();
        if is_closed {
            world.step_after(60);
            world.step_after(60);
        }
        world.write("t", text);
        world.set_date("t", world.path("t.gz").metadata().unwrap().modified().unwrap());
        world.remove("t.gz");
        assert_eq!(world.step(), NONE);
        world.append("t", "three\n");
        assert_eq!(world.step(), ["three"]);
        world.assert_rejected(&[]);
    }
}

#[test]
fn a_file_that_is_edited_after_a_backfill_is_refused() {
    let mut world = World::new(TextLines::new);
    world.write("a", "1\n2\n3\n");
    world.step();
    world.deliver("a", "1\n3\n4\n");
    world.restore_as(follow);
    world.assert_refuses("differs further on");
}

#[test]
fn a_checkpoint_without_lengths_refuses_a_finished_file_that_was_written_since() {
    let mut world = World::new(TextLines::new);
    world.write("done", "1\n");
    world.write("queued", "2\n");
    world.look();
    while world.poll(0, 10) {}
    // As release 5b73a32 stored it.
    world.state.splits.values_mut().for_each(|split| split.end = None);
    let paths = ["done", "queued"].map(|name| world.path(name).canonicalize().unwrap());
    world.state.seen = serde_json::from_value(serde_json::json!({ "paths": paths })).unwrap();
    world.restored_from = Some(world.now);

    world.append("done", "3\n");
    world.append("queued", "4\n");
    world.restore_as(follow);
    world.assert_refuses("done are new: it was written after the checkpoint");
    world.remove("done");
    assert_eq!(world.step(), ["2", "4"]);
}
