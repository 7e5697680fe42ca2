//! Times that are bare numbers.

use chainring_connectors::{Csv, EpochUnit, JsonLines, Timestamp};

use crate::driver::{Folder, assert_fails, read, records};

const NOON: Timestamp = Timestamp::from_millis(1_717_243_200_000);

#[test]
fn a_file_in_another_unit_fails_the_job_with_the_unit_that_fits() {
    let folder = Folder::new();
    for (number, unit) in [
        ("1717243200", EpochUnit::Seconds),
        ("1717243200.0001", EpochUnit::Seconds),
        ("1717243200000000", EpochUnit::Micros),
        ("1717243200000000000", EpochUnit::Nanos),
    ] {
        let csv = folder.file("t.csv", format!("at\n{number}\n"));
        let json = folder.file("t.jsonl", format!("[{number}]\n[\"{number}\"]"));
        let (csv, json) =
            (|| Csv::<(Timestamp,)>::new(&csv), || JsonLines::<(Timestamp,)>::new(&json));
        let advice = format!("`epoch_unit` to `{unit:?}`");
        assert_fails(csv(), &advice);
        assert_fails(json(), &advice);
        assert_fails(json().select(["0"]), &advice);
        assert_eq!(records(csv().epoch_unit(unit)), [(NOON,)]);
        assert_eq!(records(json().epoch_unit(unit)), [(NOON,); 2]);
    }
}

#[test]
fn an_implausible_number_among_good_times_is_one_bad_record() {
    let folder = Folder::new();
    for good in ["1717243200000", "2024-06-01 12:00"] {
        let text =
            format!("at\n1717243200\n{good}\n-1\n45444\n20240601\n20240601120000\n202406011200\n");
        let found = read(Csv::<(Timestamp,)>::new(folder.file("t.csv", text)));
        assert_eq!((&found.records[..], found.rejected.len()), (&[(NOON,)][..], 6));
        assert!(found.complaints().iter().all(|it| it.contains("`epoch_unit`")));
    }
}

#[test]
fn any_number_is_milliseconds_if_the_reader_is_told_so_or_it_is_no_timestamp() {
    let folder = Folder::new();
    let path = folder.file("t.jsonl", "5\n1717243200\n");
    let told = JsonLines::<Timestamp>::new(&path).epoch_unit(EpochUnit::Millis);
    assert_eq!(records(told), [5, 1_717_243_200].map(Timestamp::from_millis));
    assert_eq!(records(JsonLines::<i64>::new(&path)), [5, 1_717_243_200]);

    let path = folder.file("t.jsonl", "0\n-631152000000\n253402300799000\n");
    let expected = [0, -631_152_000_000, 253_402_300_799_000].map(Timestamp::from_millis);
    assert_eq!(records(JsonLines::<Timestamp>::new(path)), expected);
}

#[test]
fn a_file_may_count_from_zero_but_not_in_days() {
    let folder = Folder::new();
    let file = |text| JsonLines::<Timestamp>::new(folder.file("t.jsonl", text));
    let expected = [0, 1000, 2000, 45_444].map(Timestamp::from_millis);
    assert_eq!(records(file("0\n1000\n2000\n45444\n")), expected);
    let days = read(file("0\n2024\n45444\n202406\n240601\n20240601\n"));
    assert_eq!((days.records.len(), days.rejected.len()), (1, 5));
}
