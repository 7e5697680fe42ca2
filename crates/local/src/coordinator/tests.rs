//! Each case is a transcript. A line has a time in milliseconds, and then an event (`>`) or the
//! actions at a deadline (`<`). The actions that follow from an event stand after its colon.

use chainring_plan::{Category, Edge, Operator, Origin, Settings, Site};

use super::*;

const DURABLE: &str = "execution.checkpointing.dir=d";
const OPEN: &str = "0 > opened: from 0, start, Running";

fn coordinator(source: Category, definitions: &[&str]) -> Coordinator {
    let operator = |category| Operator::new("test", category, Site::caller());
    let graph = StreamGraph {
        operators: vec![operator(source), operator(Category::Sink)],
        edges: vec![Edge {
            is_changelog: false,
            from: 0,
            side_output: None,
            to: 1,
            input: 0,
            partitioning: None,
        }],
        ..StreamGraph::default()
    };
    let mut settings = Settings::default();
    let always = ["parallelism.default=1", "restart-strategy.exponential-delay.jitter-factor=0"];
    for definition in always.iter().chain(definitions) {
        settings.define(definition, Origin::Flag("-D")).unwrap();
    }
    let plan = Arc::new(chainring_plan::plan(&graph, &settings).unwrap());
    let (checkpointing, jitter) = (definitions.contains(&DURABLE), fastrand::Rng::new());
    let (mode, is_durable) = (Mode::Job, checkpointing);
    let config = Config { graph, mode, checkpointing, is_durable, jitter };
    Coordinator::new(config, plan, Duration::ZERO)
}

fn stage(number: usize) -> Stage {
    if number == 0 { Stage::FIRST } else { Stage::input_of(number) }
}

/// The number after an event is a stage, or a cost in milliseconds.
fn event(text: &str) -> Event {
    let (name, number) = text.split_once(' ').map_or((text, 0), |it| (it.0, it.1.parse().unwrap()));
    let ask = |goal| Event::Requested(Request { goal, asker: Some(1) });
    let stored = |result| Event::Stored { result, cost: Duration::from_millis(number as u64) };
    match name {
        "opened" => Event::Opened(stage(number)),
        "acked" => Event::Acknowledged { stage: stage(number), has_overtaken: number > 0 },
        "stored" => stored(Ok(None)),
        "unfit" => stored(Err(Error::Unfit(String::new()))),
        "wanted" => Event::CheckpointWanted,
        "failed" => Event::Failed(Error::Bug(String::new())),
        "exited" => Event::Exited(SubtaskId { task: 0, index: 0 }),
        "cancel" => Event::CancelRequested,
        "savepoint" => ask(Goal::Savepoint("s".into())),
        "stop" => ask(Goal::Stop(None)),
        "drain" => ask(Goal::Drain(None)),
        "replan" => ask(Goal::Replan(Vec::new())),
        _ => panic!("no event is called {name}"),
    }
}

/// Answers the actions that need it, and names those that cases show.
fn run(it: &mut Coordinator, last_id: &mut u64, now: Duration) -> String {
    let mut names = Vec::new();
    while let Some(action) = it.poll_action() {
        names.extend(match action {
            Action::Deploy { .. } => {
                it.handle(Event::Deployed(Deployed::default()), now);
                Some("deploy".to_owned())
            }
            Action::BeginSnapshot(spec) => {
                *last_id += 1;
                it.handle(Event::SnapshotBegun(Ok(*last_id)), now);
                spec.is_draining.then(|| "mark as draining".to_owned())
            }
            Action::PostToAll(mail) | Action::PostToSources(mail) => Some(match mail {
                Mail::RunFrom(from) => {
                    format!("from {}", (0..9).position(|n| stage(n) == from).unwrap())
                }
                Mail::Trigger(it) | Mail::Stop(it) => format!("barrier {}", it.id),
                Mail::Snapshot(it) => format!("retake {}", it.id),
                Mail::Source(mail) => format!("{mail:?}").to_lowercase(),
                mail => format!("{mail:?}").to_lowercase(),
            }),
            Action::DeclareOverdue(id) => Some(format!("overdue {id}")),
            Action::AbandonSnapshot(_) => Some("abandon".to_owned()),
            Action::Cancel => Some("cancel".to_owned()),
            Action::Answer(_, answer) => Some(answer.map_or("refuse", |_| "answer").to_owned()),
            Action::Announce(progress) => Some(format!("{progress:?}")),
            Action::End(end, _) => Some(format!("end {:?}", end.map_err(drop))),
            _ => None,
        });
    }
    names.join(", ")
}

#[track_caller]
fn check(definitions: &[&str], opening: &str, script: &str) {
    check_with(Category::Source, definitions, opening, script);
}

#[track_caller]
fn check_with(source: Category, definitions: &[&str], opening: &str, script: &str) {
    let (mut it, mut last_id, mut found) = (coordinator(source, definitions), 0, Vec::new());
    run(&mut it, &mut last_id, Duration::ZERO);
    let lines = Vec::from_iter(opening.lines().chain(script.trim().lines().map(str::trim)));
    for (time, rest) in lines.iter().map(|line| line.split_once(' ').unwrap()) {
        let now = Duration::from_millis(time.parse().unwrap());
        while let Some(due) = it.next_deadline().filter(|due| *due <= now) {
            let due = due.max(it.now);
            it.handle(Event::Tick, due);
            found.push(format!("{} < {}", due.as_millis(), run(&mut it, &mut last_id, due)));
        }
        if let Some(events) = rest.strip_prefix("> ").and_then(|rest| rest.split(':').next()) {
            let actions = events.split(", ").map(|name| {
                it.handle(event(name), now);
                run(&mut it, &mut last_id, now)
            });
            let actions = Vec::from_iter(actions.filter(|it| !it.is_empty())).join(", ");
            found.push(format!("{time} > {events}: {actions}").trim_end().to_owned());
        }
    }
    assert_eq!(found.join("\n"), lines.join("\n"));
}

#[test]
fn the_pause_follows_what_checkpoints_cost_and_not_a_wait_or_an_outlier() {
    let script = "
        1000 < barrier 1
        1400 < overdue 1
        5000 > acked, stored 10: commit(1)
        5090 < barrier 2
        5100 > acked, stored 2000: commit(2)
        15100 < barrier 3
        15200 > acked, stored 2000: commit(3)
        33200 < barrier 4";
    check(&[DURABLE], OPEN, script);
}

#[test]
fn a_wish_during_a_checkpoint_brings_another_after_the_minimum_pause() {
    let script = "
        10 > wanted:
        10 < barrier 1
        20 > wanted, acked, stored: commit(1)
        3020 < barrier 2
        3030 > acked, stored: commit(2)
        63020 < barrier 3";
    let key = "execution.checkpointing";
    check(
        &[DURABLE, &format!("{key}.interval=1min"), &format!("{key}.min-pause=3s")],
        OPEN,
        script,
    );
}

#[test]
fn a_stop_hurries_the_barrier_ahead_and_is_retaken_on_a_wish() {
    let script = "
        1000 < barrier 1
        1010 > stop: overdue 1
        1020 > acked, stored: commit(1), barrier 2
        1420 < overdue 2
        1500 > wanted, acked, stored: commit(2), retake 3
        9000 > wanted, acked, stored: commit(3), close
        9000 > exited: cancel, end Ok(Stopped)";
    check(&[DURABLE], OPEN, script);
}

#[test]
fn a_stop_that_would_lose_records_waits_for_the_first_stage_and_overtakes_nothing() {
    let script = "
        10 > stop:
        200 < barrier 1, overdue 1
        210 > acked 3, stored: commitoutput(1)
        410 < barrier 2, overdue 2
        420 > acked 1, stored: commitoutput(2), from 1
        620 < barrier 3, overdue 3
        630 > acked, stored: commit(3), from 0, barrier 4
        9000 > acked, stored: commit(4), close";
    for source in [Category::OneShotSource, Category::CommittingSource] {
        check_with(source, &[], "0 > opened 3: from 3, start, Running", script);
    }
}

#[test]
fn a_long_stage_is_checked_as_seldom_as_that_costs_and_ends_though_state_is_unfit() {
    let script = "
        200 < barrier 1
        210 > acked 3, stored 1000: commitoutput(1)
        9210 < barrier 2
        9220 > acked 1, stored 1000: commitoutput(2), from 1
        9420 < barrier 3
        9430 > acked, unfit: from 0";
    check(&[], "0 > opened 3: from 3, start, Running", script);
}

#[test]
fn a_stop_that_keeps_nothing_overtakes_late_and_tells_the_sources_of_no_commit() {
    let script = "
        10 > stop: barrier 1
        1210 < overdue 1
        1220 > acked 1, stored: commitoutput(1), close";
    check(&[], OPEN, script);
}

#[test]
fn a_stop_overtakes_nothing_that_a_channel_has_accepted_nor_against_the_setting() {
    let script = "
        10 > stop: barrier 1
        9000 > acked, stored: commit(1), close";
    check_with(Category::InProcessSource, &[DURABLE], OPEN, script);
    check(&[DURABLE, "chainring.checkpointing.overtake-after=-1"], OPEN, script);
}

#[test]
fn a_savepoint_commits_nothing_and_leaves_the_stage() {
    let script = "
        10 > savepoint: barrier 1
        20 > acked, stored: answer
        200 < barrier 2";
    check(&[DURABLE], "0 > opened 3: from 3, start, Running", script);
}

#[test]
fn a_drain_takes_only_checkpoints_that_a_sink_wants_and_can_be_cancelled() {
    let script = "
        10 > drain: drain
        9000 > wanted:
        9000 < mark as draining, barrier 1
        9010 > acked, stored: commit(1)
        20000 > cancel: Cancelling, cancel
        20000 > exited: end Ok(Cancelled)";
    check(&[DURABLE], OPEN, script);
}

#[test]
fn timeouts_in_a_row_restart_the_job_and_a_late_checkpoint_commits_nothing() {
    let script = "
        1000 < barrier 1
        1300 < abandon
        1350 > acked, stored:
        2000 < barrier 2
        2010 > acked, stored: commit(2)
        3000 < barrier 3
        3300 < abandon
        3400 < overdue 3
        3600 < abandon, cancel
        3700 > exited: WaitingToRestart
        3800 > savepoint: refuse
        4700 < Restarted, deploy";
    let key = "execution.checkpointing";
    let tolerable = format!("{key}.tolerable-failed-checkpoints=1");
    check(&[DURABLE, &format!("{key}.timeout=300ms"), &tolerable], OPEN, script);
}

#[test]
fn a_refused_stop_resumes_and_a_plan_that_does_not_open_is_rolled_back() {
    let script = "
        10 > stop, acked, unfit: barrier 1, refuse, resume(1)
        20 > replan, acked, stored: barrier 2, commit(2), close
        30 > exited: cancel, deploy
        40 > failed, exited: cancel, deploy
        50 > opened: from 0, start, Running, refuse
        60 > failed: cancel
        10060 < end Err(())";
    check(&[DURABLE], OPEN, script);
}
