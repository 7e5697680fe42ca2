//! The tuner's advice and its search, on simulated jobs.

use chainring_monitor::picture::Moment;
use chainring_monitor::tuner::{
    Ending, Goal, Limits, Measurement, Report, Risk, TunableJob, Verdict, advise, dry_run, tune,
};
use chainring_plan::{Category, Chaining, Partitioning, Scaling, Stated, TimeUse};

use crate::simulation::Simulation;

const ALL: &str = "reordering,copies";

fn limits(consent: &str) -> Limits {
    Limits { consent: consent.parse().unwrap(), ..Limits::default() }
}

fn job(costs: [f64; 4]) -> Simulation {
    Simulation::new(
        &["orders", "parse", "price", "sink"].into_iter().zip(costs).collect::<Vec<_>>(),
    )
}

/// Cheap operators, with a split and a subtask for each core.
fn well_planned() -> Simulation {
    job([5.0; 4]).set("parallelism.default=4").with(|it| it.splits = 4)
}

fn heavy_parse() -> Simulation {
    job([50.0, 20_000.0, 100.0, 50.0])
}

/// A heavy operator at parallelism 2, on 4 cores.
fn too_narrow() -> Simulation {
    job([50.0, 50.0, 20_000.0, 50.0]).set("parallelism.default=2").with(|it| it.splits = 2)
}

fn widths(job: &Simulation) -> Vec<usize> {
    job.plan().operators.iter().map(|it| it.parallelism).collect()
}

#[track_caller]
fn tuned(mut job: Simulation, consent: &str) -> (Simulation, Report) {
    let at_start = job.settings.clone();
    let report = tune(&mut job, &limits(consent)).unwrap();
    assert!(report.trials.iter().all(|it| it.verdict != Verdict::Refused), "{report}");

    let mut permanent = at_start;
    for (key, value) in &report.settings {
        permanent.replan(key, value).unwrap();
    }
    assert_eq!(job.settings.effective(), permanent.effective(), "{report}");
    (job, report)
}

#[test]
fn each_bad_start_gets_near_what_the_machine_can_do() {
    let stray = well_planned().with(|it| it.graph.operators[1].parallelism = Some(Stated::here(1)));
    let cuts = well_planned().with(|it| {
        it.graph.operators[1].chaining = Some(Stated::here(Chaining::Disabled));
        it.graph.operators[3].slot_sharing_group = Some(Stated::here("io".into()));
    });
    for (job, consent, ceiling) in [
        (well_planned().set("pipeline.operator-chaining.enabled=false"), "", 4e9 / 20.0),
        (stray, "", 4e9 / 20.0),
        (cuts, "", 4e9 / 20.0),
        (heavy_parse(), ALL, 4e9 / 20_200.0),
        (heavy_parse().set("parallelism.default=4"), ALL, 4e9 / 20_200.0),
        (job([50.0; 4]).with(|it| it.waiting[2] = 2e6), ALL, 16.0 * 500.0),
    ] {
        let (job, report) = tuned(job, consent);
        assert!(job.throughput() >= 0.95 * ceiling, "{report}");
        let winner = report.trials.iter().find(|it| it.verdict == Verdict::Winner).unwrap();
        let error = winner.predicted_records_per_s.unwrap() / job.throughput() - 1.0;
        assert!(error.abs() < 0.05, "{report}");
    }
}

#[test]
fn a_well_planned_job_is_not_touched() {
    let (job, report) = tuned(well_planned(), ALL);
    assert_eq!((job.replans, report.ending), (0, Ending::NothingToTry));
}

#[test]
fn a_dry_run_only_advises() {
    let mut job = heavy_parse();
    let report = dry_run(&mut job, &limits(ALL)).unwrap();
    assert_eq!((job.replans, &report.ending), (0, &Ending::Advised));
    assert!(report.to_string().contains("-D chainring.operator.parse.parallelism=4"), "{report}");
}

#[test]
fn a_source_is_widened_only_as_far_as_it_has_splits() {
    for splits in [1, 2, 8] {
        let (job, _) = tuned(job([1000.0, 1.0, 1.0, 1.0]).with(|it| it.splits = splits), ALL);
        assert_eq!(widths(&job)[0], splits.min(4));
    }
}

#[test]
fn a_job_that_keeps_up_gets_the_least_cpu_with_room_to_spare() {
    let paced = |supply| {
        let job = job([100.0; 4]).set("pipeline.operator-chaining.enabled=false");
        job.with(|it| (it.supply, it.exchange) = (supply, 100.0))
    };
    let (job, report) = tuned(paced(1e6), "");
    assert_eq!((report.goal, job.plan().tasks.len()), (Goal::LeastCpu, 1), "{report}");
    // One thread could just about take this.
    let (job, report) = tuned(paced(2.2e6), "");
    assert_eq!((job.plan().tasks.len(), job.throughput()), (2, 2.2e6), "{report}");
}

#[test]
fn without_consent_it_cuts_chains_and_proposes_the_rest() {
    let (job, report) = tuned(job([50.0, 10_000.0, 10_000.0, 50.0]), "");
    assert_eq!((widths(&job), job.plan().tasks.len()), (vec![1; 4], 2));
    assert_eq!(report.missing_consent().as_deref(), Some("reordering"));
    assert!(
        report.to_string().contains("subtasks of `parse`, and overtake each other"),
        "{report}"
    );
}

#[track_caller]
fn needs(job: Simulation, risk: Risk, words: &str) {
    let other = if risk == Risk::Copies { "reordering" } else { "copies" };
    let advice = advise(&job.picture(), &limits(other)).unwrap();
    let concerns = advice.withheld.expect("a plan is withheld").concerns;
    assert!(concerns.iter().any(|it| it.risk == risk && it.text.contains(words)), "{concerns:?}");
    assert!(advice.proposals.iter().flat_map(|it| &it.concerns).all(|it| it.risk != risk));
}

#[test]
fn what_could_show_in_the_results_needs_consent() {
    let keyed = |operator| too_narrow().partition(operator, Partitioning::Hash);
    let owning = |job: Simulation| job.with(|it| it.graph.operators[2].owns_resources = true);
    needs(owning(heavy_parse().with(|it| it.waiting[2] = 2e6)), Risk::Copies, "`price` runs in 16");
    needs(owning(keyed(2)), Risk::Copies, "`price` runs in 4 copies, not 2");

    // The sink sees one order now, and would see each key's.
    let single = keyed(2).set("parallelism.default=1");
    needs(single, Risk::Reordering, "`sink` gets the records of `price` in another order");
    let state_downstream = keyed(2).partition(3, Partitioning::Hash);
    let state_downstream =
        state_downstream.with(|it| it.graph.operators[3].category = Category::Transform);
    needs(state_downstream, Risk::Reordering, "gets the records of `price` in another order");

    let shuffled = || too_narrow().partition(1, Partitioning::Rebalance);
    needs(owning(shuffled()), Risk::Reordering, "each copy of `price` sees other records");
    let timestamps = shuffled().with(|it| {
        it.graph.operators[2].state = Some("timestamps");
        it.graph.operators[2].time = TimeUse::MakesWatermarks { max_ahead: 0 };
    });
    needs(timestamps, Risk::Reordering, "`price` makes watermarks from another mix");
}

#[test]
fn widening_needs_none_where_no_order_is_at_stake() {
    for partitioning in [Partitioning::Hash, Partitioning::Rebalance] {
        let (job, report) = tuned(too_narrow().partition(2, partitioning), "");
        assert_eq!(widths(&job)[2], 4, "{report}");
    }
}

#[test]
fn what_depends_on_its_number_of_subtasks_keeps_it() {
    let jobs =
        [Partitioning::Broadcast, Partitioning::Custom].map(|it| too_narrow().partition(2, it));
    let limited =
        too_narrow().with(|it| it.graph.operators[2].max_parallelism = Some(Stated::here(2)));
    for job in jobs.into_iter().chain([limited]) {
        assert_eq!(widths(&tuned(job, ALL).0)[2], 2);
    }
}

#[test]
fn settings_respect_forward_edges_slots_and_inheritance() {
    let (job, _) = tuned(heavy_parse().partition(2, Partitioning::Forward), ALL);
    assert_eq!(widths(&job)[1..3], [4, 4]);
    let (job, _) = tuned(heavy_parse().set("taskmanager.numberOfTaskSlots=3"), ALL);
    assert_eq!(widths(&job)[1], 3);

    let inheriting = heavy_parse().with(|it| {
        it.graph.operators[3].scaling = Scaling::Inherited;
        it.graph.operators[3].owns_resources = true;
    });
    let (job, _) = tuned(inheriting, "reordering");
    assert_eq!((widths(&job)[1], widths(&job)[3]), (4, 1));
}

#[test]
fn chaining_that_the_code_turns_off_is_named() {
    let job =
        well_planned().with(|it| it.graph.chaining_disabled = Some(chainring_plan::Site::caller()));
    let (_, report) = tuned(job, "");
    assert!(report.to_string().contains("remove env.disable_operator_chaining()"), "{report}");
}

#[test]
fn a_plan_that_only_looks_better_is_taken_back() {
    let costly_exchange = heavy_parse().with(|it| it.exchange = 30_000.0);
    let noisy = heavy_parse().with(|it| (it.cores, it.noise) = (2, 0.6));
    let load_falls = heavy_parse().with(|it| it.waiting[0] = 1e5).script(|job, number| {
        (job.waiting[0], job.exchange) = if number == 0 { (1e5, 5.0) } else { (0.0, 30_000.0) };
        Ok(())
    });
    for job in [costly_exchange, noisy, load_falls] {
        let before = job.plan();
        let (job, report) = tuned(job, ALL);
        assert_eq!(report.ending, Ending::NoWinner, "{report}");
        assert!(job.replans > 1 && job.plan() == before);
    }
}

#[test]
fn an_interruption_or_a_restart_puts_back_the_old_plan_with_its_replans() {
    let measurements = tuned(heavy_parse(), ALL).1.trials.len();
    for (at, restarts) in (1..measurements).flat_map(|at| [(at, false), (at, true)]) {
        let mut job = heavy_parse().script(move |job, number| {
            job.restarts = u64::from(restarts && number == at);
            if number == at && !restarts { Err("interrupted".into()) } else { Ok(()) }
        });
        job.settings.replan("chainring.operator.parse.parallelism", "1").unwrap();
        let before = job.settings.effective();
        let report = tune(&mut job, &limits(ALL)).unwrap();
        assert!(matches!(report.ending, Ending::Abandoned { .. }), "{report}");
        assert_eq!(job.settings.effective(), before);
    }
}

#[test]
fn a_plan_that_does_not_start_is_passed_over() {
    let mut job = heavy_parse().with(|it| it.most_threads = 5);
    let report = tune(&mut job, &limits(ALL)).unwrap();
    assert!(report.to_string().contains("was refused: too many threads"), "{report}");
    assert_eq!(report.ending, Ending::Won);
}

#[test]
fn a_job_that_does_not_take_its_plan_back_says_how_to() {
    let mut job = heavy_parse().script(|job, number| {
        job.most_threads = if number == 1 { 0 } else { usize::MAX };
        if number == 1 { Err("interrupted".into()) } else { Ok(()) }
    });
    let failure = tune(&mut job, &limits(ALL)).unwrap().ending.failure().unwrap();
    assert!(failure.contains("-D chainring.operator.parse.parallelism= "), "{failure}");
}

#[test]
fn someone_elses_replan_is_left_standing() {
    let theirs = vec![("chainring.operator.sink.parallelism".to_owned(), "7".to_owned())];
    let mut job = heavy_parse().script(move |job, number| {
        if number == 1 { job.replan(&theirs, false).map(drop) } else { Ok(()) }
    });
    assert_eq!(tune(&mut job, &limits(ALL)).unwrap().ending, Ending::Overtaken);
    assert_eq!(widths(&job)[3], 7);
}

#[test]
fn a_silent_job_is_refused() {
    let message = tune(&mut heavy_parse().with(|it| it.supply = 0.0), &limits(ALL)).unwrap_err();
    assert!(message.contains("reads no records"));
}

#[test]
fn a_measurement_skips_the_first_second_of_a_plan() {
    let mut picture = heavy_parse().picture();
    picture.job.generation = 1;
    let moment = |second: i64| Moment {
        time_ms: second * 1000,
        generation: u64::from(second > 2),
        used_cores: Some(second as f32),
        ..Moment::default()
    };
    picture.history = (1..=6).map(moment).collect();
    let cores = |since, seconds| {
        let readings = Measurement::of_history(&picture, since, seconds)?.readings;
        Some(readings.iter().map(|it| it.cores).collect::<Vec<_>>())
    };
    assert_eq!(cores(0, 3), Some(vec![6.0, 5.0, 4.0]));
    assert_eq!((cores(0, 4), cores(3000, 3)), (None, None));
}
