//! The best records, and estimates of distinct values and quantiles.

use chainring::aggregate::{ApproxDistinct, ApproxQuantiles, Quantiles};
use chainring::prelude::*;
use chainring::window::Global;

use crate::support::{in_all_conditions, sorted};

#[test]
fn the_first_of_equals_wins_and_any_number_beats_a_nan() {
    let env = Env::new();
    let scores = [f64::NAN, 2.0, 5.0, 1.0, 5.0, f64::NAN, 1.0, 3.0];
    let records = env.items((0u8..).zip(scores)).key_by(|_| ());
    let score = |(_, score): &(u8, f64)| *score;
    let ids = |best: Vec<(u8, f64)>| Vec::from_iter(best.into_iter().map(|(id, _)| id));
    let least = records.clone().min_by(score).map(|it| it.0).collect();
    let greatest = records.clone().window(Global).max_by(score).map(|it| it.value.0).collect();
    let running = records.clone().top(2, score).map(move |it| ids(it.1)).collect();
    let top = records.window(Global).top(7, score).map(move |it| ids(it.value)).collect();
    env.execute("best").unwrap();
    assert_eq!(least.into_vec(), [0, 1, 1, 3, 3, 3, 3, 3]);
    assert_eq!(greatest.into_vec(), [2]);
    assert_eq!(running.into_vec()[1..5], [[1, 0], [2, 1], [2, 1], [2, 4]]);
    assert_eq!(top.into_vec(), [[2, 4, 7, 1, 3, 6, 0]]);
}

#[test]
fn sessions_merge_their_best_records() {
    let env = Env::new();
    let windows =
        crate::support::at_times(&env, [0, 21, 1, 20, 10]).window(Session::new(millis(10)));
    let top = windows.top(3, |time| time % 20).map(|it| it.value).collect();
    env.execute("best").unwrap();
    assert_eq!(top.into_vec(), [[10, 1, 21]]);
}

#[test]
fn estimates_are_close_and_the_same_wherever_state_lies() {
    // A window has this many different values, in its first half and again in its second.
    const DISTINCT: [u64; 4] = [1, 250, 700, 6000];
    let first = std::cell::OnceCell::new();
    in_all_conditions(|env, start| {
        let (input, stream) = env.channel::<(u64, u64)>(16_000);
        let both = (
            ApproxDistinct(|it: &(u64, u64)| it.1),
            ApproxQuantiles(|it: &(u64, u64)| it.1 as f64),
        );
        let windows = stream.key_by(|it| it.0).window(Sliding::new(millis(20), millis(10)));
        let summary = |(distinct, all): (u64, Quantiles)| {
            (distinct, [0.0, 0.5, 1.0].map(|it| all.quantile(it).to_bits()))
        };
        let results = windows.aggregate(both).filter(|it| it.start == 0);
        let results = results.map(move |it| (it.key, summary(it.value))).collect();
        let mut job = start(env);
        for part in 0..4 {
            for count in DISTINCT {
                let values = (1..=count).filter(|value| value % 2 == part % 2);
                values.for_each(|value| input.send_at((count, value), part as i64 * 5).unwrap());
            }
            job.step().unwrap();
        }
        job.finish().unwrap();
        let results = sorted(results);
        assert_eq!(results.len(), DISTINCT.len());
        for (count, (distinct, quantiles)) in &results {
            let (exact, [least, median, greatest]) = (*count as f64, quantiles.map(f64::from_bits));
            assert!(
                distinct.abs_diff(*count) <= if *count < 300 { 0 } else { count / 20 },
                "{distinct}"
            );
            assert_eq!((least, greatest), (1.0, exact));
            assert!((median / (exact / 2.0).ceil() - 1.0).abs() <= 0.01, "{median}");
        }
        assert_eq!(first.get_or_init(|| results.clone()), &results);
    });
}

/// The bytes are as the first release with sketches stored them, for the values 1, 2 and 3.
#[test]
fn stored_sketches_load_and_go_on() {
    let (distinct, quantiles) =
        (ApproxDistinct(|it: &u8| *it), ApproxQuantiles(|it: &u8| f64::from(*it)));
    let both = (distinct, quantiles);
    let stored = "[[2,1,7,12,3,8,3,8,229,12,5,6,170,41,76,4,103,74,80,8],
        [4,1,24,80,0,8,0,0,123,20,174,71,225,122,132,63,0,0,0,0,0,0,240,63,0,0,0,0,0,0,8,64,3,0,34,19]]";
    let mut stored = serde_json::from_str(stored).unwrap();
    [3, 4].iter().for_each(|it| both.add(&mut stored, it));
    let (distinct, all) = both.result(&stored);
    assert_eq!((distinct, all.count(), all.quantile(0.0), all.quantile(1.0)), (4, 5, 1.0, 4.0));
}
