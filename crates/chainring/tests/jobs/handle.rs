//! Steering a job from the program around it.

use chainring::Outcome;

use crate::support::{env_with, eventually, sorted};

#[test]
fn a_replan_keeps_state_and_unread_input() {
    let env = env_with(&["parallelism.default=2"]);
    let (input, numbers) = env.channel::<u64>(8);
    let counts = numbers.key_by(|n| n % 2).count().collect();
    let job = env.start("counts").unwrap();
    (0..4).for_each(|n| input.send(n).unwrap());
    eventually("all four are counted", || job.report().records_written() == 4);
    input.send(4).unwrap();
    job.replan([("parallelism.default", 3)]).unwrap();
    input.send(5).unwrap();
    drop(input);
    assert_eq!(job.wait().unwrap().outcome, Some(Outcome::Finished));
    assert_eq!(sorted(counts), [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3)]);
}

#[test]
fn what_a_channel_has_accepted_is_processed_before_a_stop_or_a_drain() {
    for drains in [false, true] {
        let env = env_with(&[]);
        let (input, numbers) = env.channel::<u64>(1000);
        let numbers = numbers.rebalance().map(|number| number).collect();
        let job = env.start("test").unwrap();
        let sender =
            std::thread::spawn(move || (0..).take_while(|n| input.send(*n).is_ok()).count());
        eventually("records flow", || job.report().records_read() > 0);
        if drains { job.drain() } else { job.stop() }.unwrap();
        job.wait().unwrap();
        assert_eq!(Iterator::count(numbers), sender.join().unwrap());
    }
}
