//! Windows and times in a time zone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use chainring::prelude::*;

use crate::support::{at_times, env_with, failure_of};

fn at(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_millis()
}

/// The start, end and count of each window of these times.
fn windows(calendar: Calendar, times: impl IntoIterator<Item = i64>) -> Vec<(i64, i64, u64)> {
    let env = Env::new();
    let counts = at_times(&env, times).window(calendar).count().collect();
    env.execute("calendar").unwrap();
    counts.map(|it| (it.start, it.end, it.value)).collect()
}

#[test]
fn a_window_runs_from_one_local_start_to_the_next() {
    let (york, havana, paulo) = ("America/New_York", "America/Havana", "America/Sao_Paulo");
    let hourly = |zone| Tumbling::new(hours(1)).in_zone(zone);
    #[rustfmt::skip]
    let cases = [
        (Calendar::days(york), "2024-03-10T12:00Z", "2024-03-10T00:00-05:00", "2024-03-11T00:00-04:00"),
        (Calendar::days(york), "2024-11-04T04:59Z", "2024-11-03T00:00-04:00", "2024-11-04T00:00-05:00"),
        // Midnight comes twice, and not at all.
        (Calendar::days(havana), "2024-11-03T00:30-05:00", "2024-11-03T00:00-04:00", "2024-11-04T00:00-05:00"),
        (Calendar::days(paulo), "2018-11-04T12:00Z", "2018-11-04T01:00-02:00", "2018-11-05T00:00-02:00"),
        (Calendar::days(paulo), "2018-02-17T23:30-03:00", "2018-02-17T00:00-02:00", "2018-02-18T00:00-03:00"),
        // Samoa had no 30th.
        (Calendar::days("Pacific/Apia"), "2011-12-29T23:00-10:00", "2011-12-29T00:00-10:00", "2011-12-31T00:00+14:00"),
        (Calendar::days("+05:30"), "1969-12-31T00:00Z", "1969-12-31T00:00+05:30", "1970-01-01T00:00+05:30"),
        (Calendar::days(york).offset(hours(6)), "2024-03-10T05:00-04:00", "2024-03-09T06:00-05:00", "2024-03-10T06:00-04:00"),
        (Calendar::weeks("Europe/Oslo"), "2024-03-31T12:00Z", "2024-03-25T00:00+01:00", "2024-04-01T00:00+02:00"),
        (Calendar::weeks("UTC").offset(days(6)), "2024-03-31T12:00Z", "2024-03-31T00:00Z", "2024-04-07T00:00Z"),
        (Calendar::months(york), "2024-03-01T04:59Z", "2024-02-01T00:00-05:00", "2024-03-01T00:00-05:00"),
        (Calendar::months("Australia/Sydney").every(3), "2024-05-05T00:00Z", "2024-04-01T00:00+11:00", "2024-07-01T00:00+10:00"),
        (Calendar::months("UTC").every(12), "1900-06-01T00:00Z", "1900-01-01T00:00Z", "1901-01-01T00:00Z"),
        (hourly(york), "2024-11-03T01:30-04:00", "2024-11-03T01:00-04:00", "2024-11-03T01:00-05:00"),
        (hourly(york), "2024-11-03T01:30-05:00", "2024-11-03T01:00-05:00", "2024-11-03T02:00-05:00"),
        (hourly("Asia/Kolkata"), "2024-01-01T00:00Z", "2024-01-01T05:00+05:30", "2024-01-01T06:00+05:30"),
        (Tumbling::new(hours(6)).in_zone(york), "2024-03-10T05:59-04:00", "2024-03-10T00:00-05:00", "2024-03-10T06:00-04:00"),
    ];
    for (calendar, time, start, end) in cases {
        assert_eq!(windows(calendar, [at(time)]), [(at(start), at(end), 1)], "{time}");
    }
}

#[test]
fn tumbling_windows_leave_no_gap_and_no_overlap_when_clocks_change() {
    let changes = [
        ("Europe/Berlin", ["2024-03-31T01:00Z", "2024-10-27T01:00Z"]),
        ("Australia/Lord_Howe", ["2024-04-06T15:00Z", "2024-10-05T15:30Z"]),
        ("America/Havana", ["2024-03-10T05:00Z", "2024-11-03T05:00Z"]),
    ];
    for (zone, change) in changes.into_iter().flat_map(|(zone, all)| all.map(|it| (zone, at(it)))) {
        for size in [minutes(10), minutes(45), hours(1), minutes(90), hours(2), days(1)] {
            let times = Vec::from_iter((-600..600).map(|step| change + step * 300_000));
            // Last first, so that each record finds its window by itself.
            let found = windows(Tumbling::new(size).in_zone(zone), times.iter().rev().copied());
            assert!(found.windows(2).all(|pair| pair[0].1 == pair[1].0), "{zone} {size:?}");
            for (start, end, count) in found {
                let inside = times.iter().filter(|time| (start..end).contains(time)).count();
                assert_eq!(count, inside as u64, "{zone} {size:?} {start}");
            }
        }
    }
}

#[test]
fn sliding_days_overlap_by_the_local_clock() {
    let two_days = Sliding::new(days(2), days(1)).in_zone("Europe/Berlin");
    let midnight = |day| at(&format!("2024-10-{day}T00:00+0{}:00", if day < 28 { 2 } else { 1 }));
    assert_eq!(
        windows(two_days, [at("2024-10-27T23:30+01:00")]),
        [(midnight(26), midnight(28), 1), (midnight(27), midnight(29), 1)]
    );
    let last_hour = Sliding::new(hours(1), minutes(20)).in_zone("Europe/Berlin");
    let found = windows(last_hour, [at("2024-10-27T02:10+01:00")]);
    let starts =
        ["02:20+02:00", "02:40+02:00", "02:00+01:00"].map(|it| at(&format!("2024-10-27T{it}")));
    assert_eq!(found, starts.map(|start| (start, start + 3_600_000, 1)));
}

#[test]
fn short_sliding_windows_share_their_work_in_any_zone() {
    let (env, calls) = (Env::new(), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    let windows =
        at_times(&env, 0..10).window(Sliding::new(hours(1), minutes(1)).in_zone("Europe/Oslo"));
    let sums = windows.sum(move |_| counted.fetch_add(1, Ordering::Relaxed)).collect();
    env.execute("shared").unwrap();
    assert_eq!((sums.count(), calls.load(Ordering::Relaxed)), (60, 10));
}

#[test]
fn a_record_behind_the_watermark_counts_while_its_day_is_open() {
    let env = env_with(&[]);
    let times =
        ["2024-11-03T23:00-05:00", "2024-11-03T00:00-04:00", "2024-11-02T23:59-04:00"].map(at);
    let timed = env.items(times).assign_event_time(|it| *it, Watermarks::ascending());
    let counts =
        timed.window_all(Calendar::days("America/New_York")).count().name("days").collect();
    assert_eq!(env.execute("late").unwrap().operator("days").unwrap().late_records, 1);
    assert_eq!(Vec::from_iter(counts.map(|it| it.value)), [2]);
}

#[test]
fn a_source_reads_times_without_an_offset_in_its_zone() {
    let cases = [
        ("2024-07-01 12:00", "2024-07-01T12:00-04:00"),
        ("2024-01-15", "2024-01-15T00:00-05:00"),
        ("20240701T120000", "2024-07-01T12:00-04:00"),
        ("2024-11-03 01:30", "2024-11-03T01:30-04:00"),
        ("2024-03-10 02:30", "2024-03-10T02:30-05:00"),
        ("2024-07-01T12:00Z", "2024-07-01T12:00Z"),
        ("2024-07-01 12:00 +02:00", "2024-07-01T10:00Z"),
        ("Mon Jul 1 12:00:00 2024 UTC", "2024-07-01T12:00Z"),
        ("1719835200000", "2024-07-01T12:00Z"),
    ];
    let (directory, env) = (tempfile::tempdir().unwrap(), Env::new());
    let file = directory.path().join("times.csv");
    std::fs::write(&file, format!("time\n{}\n", cases.map(|it| it.0).join("\n"))).unwrap();
    let read = |csv: Csv<(Timestamp,)>| env.source(csv).map(|(time,)| time.as_millis()).collect();
    let (local, plain) =
        (read(Csv::new(&file).time_zone("America/New_York")), read(Csv::new(&file)));
    env.execute("zones").unwrap();
    assert_eq!(local.into_vec(), cases.map(|it| at(it.1)));
    assert_eq!(plain.into_vec(), cases.map(|it| at(it.0)));
}

#[test]
fn a_sorted_file_loses_nothing_in_the_hour_that_comes_twice() {
    let (directory, env) = (tempfile::tempdir().unwrap(), env_with(&["chainring.batch-size=2"]));
    let times = ["01:50", "02:10", "02:50", "02:05", "02:55", "03:00", "04:00", "02:30"];
    let file = directory.path().join("times.csv");
    std::fs::write(
        &file,
        format!("time\n{}", times.map(|it| format!("2024-10-27 {it}\n")).concat()),
    )
    .unwrap();
    let local = Csv::<(Timestamp,)>::new(&file).time_zone("Europe/Oslo");
    let read = env.source(local.event_time(|it| it.0, Watermarks::ascending()));
    let counts = read.window_all(Tumbling::new(minutes(1))).count().name("counts").collect();
    // The last is late, as the watermark goes on after that hour.
    assert_eq!(env.execute("twice").unwrap().operator("counts").unwrap().late_records, 1);
    assert_eq!(counts.count(), 7);
}

#[test]
fn a_zone_that_is_unknown_or_has_two_readings_is_refused() {
    for zone in ["Europe/Olso", "UTC+8", "", "Etc/Unknown"] {
        let message = format!("there is no time zone {zone:?}");
        let of_window =
            failure_of(|env| _ = at_times(env, [0]).window(Calendar::days(zone)).count().print());
        let of_source =
            failure_of(|env| _ = env.source(Csv::<(u8,)>::new("none.csv").time_zone(zone)).print());
        assert!(
            of_window.contains(&message) && of_source.contains(&message),
            "{of_window} {of_source}"
        );
    }
    let far = failure_of(|env| {
        _ = at_times(env, [1 << 60]).window(Calendar::months("UTC")).count().print()
    });
    assert!(far.contains("too far from 1970"), "{far}");
}
