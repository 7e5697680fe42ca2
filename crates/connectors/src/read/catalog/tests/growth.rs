//! Files that grow, and their last lines.

use std::time::{Duration, UNIX_EPOCH};

use super::{INTERVAL, NONE, World, follow, gzip, lines};
use crate::{Csv, JsonLines, TextLines};

#[test]
fn a_file_that_grows_by_single_bytes_gives_whole_records() {
    let text = "\u{feff}name;n\r\n\"é\r\n\"\"😀\";1\r\nb;22\r\n";
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), gzip(text), zstd::encode_all(text.as_bytes(), 1).unwrap(), utf16] {
        let mut world =
            World::new(|it| Csv::<(String, u8)>::new(it).select(["name", "n"]).follow(INTERVAL));
        world.look();
        for byte in bytes {
            world.append("t", [byte]);
            world.step();
            world.restore();
        }
        assert_eq!(world.state.records, [("é\r\n\"😀".to_owned(), 1), ("b".to_owned(), 22)]);
        world.assert_rejected(&[]);
    }
}

#[test]
fn an_unended_line_comes_at_once_if_it_is_plainly_whole() {
    let mut world = lines();
    world.deliver("renamed", "a");
    world.write("packed", gzip("b"));
    world.write("upload.part", "c");
    assert_eq!(world.step(), ["b", "a"]);
    world.rename("upload.part", "upload");
    assert_eq!(world.step(), ["c"]);

    let mut world = World::new(|inbox| JsonLines::<serde_json::Value>::new(inbox).follow(INTERVAL));
    world.look();
    world.write("object", "{}");
    world.write("number", "12");
    assert_eq!(world.step(), [serde_json::json!({})]);
    world.append("object", " \n{}\n");
    assert_eq!(world.step().len(), 1);
    world.assert_rejected(&[]);
}

#[test]
fn any_other_unended_line_waits_for_quiet_or_a_drain() {
    let mut world = lines();
    world.write("t", "a\nb");
    assert_eq!((world.step(), world.step_after(9)), (vec!["a".to_owned()], vec![]));
    assert!(world.holds_watermark());
    assert_eq!(world.step_after(1), ["b"]);
    world.append("t", "\r\nc");
    assert_eq!([world.step(), world.step_after(59)], [NONE; 2]);
    world.drain();
    assert_eq!(world.state.records, ["a", "b", "c"]);
    world.assert_rejected(&[]);
}

#[test]
fn a_fresh_snapshot_of_a_growing_file_may_end_in_half_a_line() {
    let mut world = lines();
    // It is the real time that marks a file as renamed after it was written.
    world.now = UNIX_EPOCH.elapsed().unwrap();
    for (text, new) in [("1\n2", "1"), ("1\n23\n", "23")] {
        world.deliver("t", text);
        world.set_date("t", UNIX_EPOCH + world.now - Duration::from_secs(20));
        assert_eq!([world.step(), world.step_after(1)].concat(), [new]);
    }
}

#[test]
fn pauses_go_on_when_the_clock_is_set_back() {
    let mut world = lines();
    world.write("t", "1");
    world.step();
    world.step_after(5);
    world.now -= Duration::from_secs(3600);
    assert_eq!([world.step(), world.step_after(4)], [NONE; 2]);
    assert_eq!(world.step_after(1), ["1"]);
}

#[test]
fn a_log_may_rest_in_the_middle_of_a_record_for_any_time() {
    let mut world = World::new(|inbox| JsonLines::<[u8; 1]>::new(inbox).follow(INTERVAL));
    world.look();
    world.write("log", "[1]\n");
    world.step();
    world.append("log", "[2");
    world.step();
    world.step_after(100_000);
    assert!(!world.holds_watermark());
    world.append("log", "2]\n[3");
    world.step();
    world.drain();
    assert_eq!(world.state.records, [[1], [22]]);
    world.assert_rejected(&[]);

    world.rename("log", "log.1");
    world.step();
    world.step_after(10);
    world.assert_rejected(&["log.1:3: not valid JSON"]);
}

#[test]
fn a_line_that_goes_on_after_it_was_given_is_rejected() {
    for is_closed in [false, true] {
        let mut world = lines();
        world.write("t", "1\n34");
        world.step();
        assert_eq!(world.step_after(10), ["34"]);
        world.step_after(if is_closed { 60 } else { 0 });
        assert_eq!(world.ids().is_empty(), is_closed);
        world.append("t", "56\n7\n");
        assert_eq!(world.step(), ["7"]);
        world.assert_rejected(&["t:2: the line goes on"]);
    }
}

#[test]
fn a_file_holds_the_watermark_until_it_is_finished_quiet_or_rotated() {
    let mut world = lines();
    let mut holds_after = |seconds, change: fn(&mut World<TextLines>)| {
        change(&mut world);
        world.step_after(seconds);
        world.holds_watermark()
    };
    assert!(holds_after(0, |world| world.deliver("upload", "0\n")));
    assert!(!holds_after(0, |_| {}));
    assert!(holds_after(0, |world| world.write("t", "1\n")));
    assert!(holds_after(9, |_| {}));
    assert!(!holds_after(1, |_| {}));
    assert!(holds_after(0, |world| world.append("t", "2\n")));
    assert!(holds_after(59, |_| {}));
    assert!(!holds_after(1, |_| {}));
    assert!(holds_after(0, |world| world.append("t", "3\n")));
    assert!(holds_after(0, |world| world.rename("t", "t.1")));
    assert!(!holds_after(0, |_| {}));
}

#[test]
fn a_reader_stops_at_the_length_that_the_look_saw() {
    let mut world = lines();
    world.write("t", "1\n");
    world.look();
    world.append("t", "2\n");
    world.read();
    assert_eq!(world.state.records, ["1"]);
}

#[test]
fn a_compressed_upload_that_is_given_up_is_reported() {
    let (mut world, packed) = (lines(), gzip("1\n2\n3"));
    world.write("t.gz", &packed[..packed.len() - 4]);
    assert_eq!([world.step(), world.step_after(59)].concat(), ["1", "2"]);
    world.assert_rejected(&[]);
    world.step_after(1);
    world.assert_rejected(&["cut off: 1 bytes of text after line 2 are lost"]);
}

#[test]
fn a_finished_file_gives_up_its_split_and_gets_another_if_it_grows() {
    let mut world = lines();
    world.write("plain", "1\n");
    world.write("packed", gzip("2\n"));
    world.step();
    world.step_after(10);
    world.step_after(60);
    assert_eq!(world.ids(), [0; 0]);
    world.append("plain", "3\n");
    world.append("packed", gzip("4\n"));
    assert_eq!(world.step(), ["4", "3"]);
}

#[test]
fn a_large_file_is_cut_and_its_last_split_grows() {
    let mut world = World::new(|inbox| follow(inbox).split_size(4));
    world.write("t", "1\n22\n333\n44444");
    assert_eq!(world.step(), ["1", "22", "333"]);
    world.append("t", "4\n5\n");
    assert_eq!(world.step(), ["444444", "5"]);
    assert_eq!((world.state.split_count, world.ids().len()), (4, 1));
}

#[test]
fn an_ambiguous_value_waits_for_the_rows_that_are_being_written() {
    let mut world = World::new(|inbox| Csv::<(f64,)>::new(inbox).select(["n"]).follow(INTERVAL));
    world.write("t", "k;n\na;1,234\n");
    assert_eq!(world.step(), []);
    world.append("t", "b;2,5\n");
    assert_eq!(world.step(), [(1.234,), (2.5,)]);
}
