use std::time::Duration;

use chainring_connectors::Generator;
use chainring_operators::source::{Poll, SourceReader, SplitId};

use crate::driver::{assert_fails, output, reader, run, splits};

#[test]
fn splits_take_turns_and_resume_where_they_were() {
    let source = Generator::new(8, |i| i * 10);
    for restoring in [false, true] {
        let read = run(&source, splits(&source, 3).unwrap(), restoring).unwrap();
        assert_eq!(read.records, [0, 30, 60, 10, 40, 70, 20, 50]);
    }
}

#[test]
fn splits_may_outnumber_records() {
    let source = Generator::new(2, |i| i);
    assert_eq!(run(&source, splits(&source, 5).unwrap(), false).unwrap().records, [0, 1]);
}

#[test]
fn a_paced_job_starts_with_one_record_and_spaces_the_rest() {
    let source = Generator::endless(|i| i).rate(2.0);
    let first_polls = splits(&source, 2).unwrap().into_iter().map(|mut split| {
        let mut out = output(100);
        let poll = reader(&source).poll(SplitId(0), &mut split, &mut out).unwrap();
        (out.take().0, poll)
    });
    let sleep = |millis| Poll::Sleep(Duration::from_millis(millis));
    assert_eq!(first_polls.collect::<Vec<_>>(), [(vec![0], sleep(1000)), (vec![], sleep(500))]);
}

#[test]
fn a_rate_must_be_positive() {
    for rate in [0.0, -1.0, f64::NAN] {
        assert_fails(Generator::new(1, |i| i).rate(rate), "above 0");
    }
}
