//! A task that cannot keep up.

use chainring_plan::define_flag;

use super::cost::{Cause, HEAVY_NANOS, SlowestOperator, is_shared};
use super::pressure::{LimitingTask, SATURATED};
use super::skew;
use super::spilling::DiskReads;
use super::wording::{finding, flag, operator_names, sole_operator};
use crate::figures::{count, millis, percent};
use crate::picture::{Engine, Operator};
use crate::{Finding, FindingKind::Bottleneck, Picture};

/// A subtask that has been busy this long without taking a record is stuck.
const STUCK_MS: u64 = 5000;

pub(super) fn examine(picture: &Picture, limit: &LimitingTask) -> Option<Finding> {
    match picture.engine {
        Engine::Chainring => stuck(picture, limit).or_else(|| in_chainring(picture, limit)),
        Engine::Flink if is_flat_out(picture, limit) && !loads_from_disk(picture, limit) => None,
        Engine::Flink => hosted(picture, limit).or_else(|| Some(in_flink(picture, limit))),
    }
}

fn in_chainring(picture: &Picture, limit: &LimitingTask) -> Option<Finding> {
    let slowest = SlowestOperator::find(picture, limit)?;
    // Some task is always the slowest of a job that runs flat out, and that alone is no fault.
    if !slowest.stands_out() && !limit.falls_behind(picture) {
        return None;
    }
    let evidence = load(picture, limit).chain(slowest.evidence()).chain(limit.harm(picture));
    let budget = slowest.disk_reads.map(|_| DiskReads::fix(picture));
    let fix =
        [remedy(picture, &slowest), budget, widen(picture, limit, &slowest)].into_iter().flatten();
    Some(finding(Bottleneck, limit.task, Some(slowest.operator), evidence, fix))
}

/// The sentence on how busy the task is.
fn load(picture: &Picture, limit: &LimitingTask) -> impl Iterator<Item = String> {
    let (busy, width) = (percent(limit.busy()), limit.task.parallelism);
    let rate = count(limit.rates(picture).iter().sum());
    let mean = limit.task.total.busy.unwrap_or(0.0);
    let who = if width == 1 || mean >= SATURATED * limit.busy() {
        format!("The task is busy {} of the time at parallelism {width}", percent(mean))
    } else {
        format!(
            "Subtask {} of {width} is busy {busy} of the time (mean {})",
            limit.subtask,
            percent(mean)
        )
    };
    [format!("{who}, and takes in {rate} records a second.")].into_iter()
}

/// What to do about the operator itself.
fn remedy(picture: &Picture, slowest: &SlowestOperator) -> Option<String> {
    let SlowestOperator { operator, time, .. } = *slowest;
    let Operator { name, traits, .. } = operator;
    Some(match slowest.cause {
        Cause::Disk => return None,
        Cause::Blocking if traits.asynchronous => {
            format!("All of `{name}`'s calls are in flight: raise the capacity in its `Calls`.")
        }
        Cause::Blocking if traits.source => format!("Speed up what `{name}` reads from."),
        Cause::Blocking if traits.sink => {
            format!("Have `{name}` write in larger batches, or speed up what it writes to.")
        }
        Cause::Blocking => format!(
            "Make the call of `{name}` in the async map, `.async_map(..)`, which keeps many in flight."
        ),
        Cause::Cores(machine) if is_shared(machine) => {
            format!(
                "Give the job cores that other processes do not take, or make `{name}` cheaper."
            )
        }
        Cause::Cores(_) => format!(
            "Give the job more cores, or make `{name}` cheaper. More subtasks or shorter chains \
             would only queue for the same cores."
        ),
        Cause::Computing if sole_operator(picture, &picture.tasks[operator.task]).is_some() => {
            return None;
        }
        Cause::Computing if time.share > 0.8 => {
            "Splitting the chain would gain little, as the rest of it is cheap.".into()
        }
        Cause::Computing => format!(
            "Split the chain, for up to {:.1} times the speed: {}.",
            1.0 / time.share,
            flag(operator, "chaining", "disabled")
        ),
    })
}

/// How to share the work among more subtasks, where that would help.
fn widen(picture: &Picture, limit: &LimitingTask, slowest: &SlowestOperator) -> Option<String> {
    let (operator, width) = (slowest.operator, limit.task.parallelism);
    let name = &operator.name;
    let wider = match (slowest.cause, picture.machine) {
        (Cause::Cores(machine), _) if is_shared(machine) && width < machine.cores => machine.cores,
        // More subtasks would share the same memory.
        (Cause::Cores(_) | Cause::Disk, _) => return None,
        (Cause::Computing, Some(machine)) => {
            width + ((machine.cores as f64 - machine.used_cores).round() as usize).max(1)
        }
        _ => width * 4,
    };
    let planned = picture.plan.iter().flat_map(|plan| &plan.operators).find(|it| it.name == *name);
    if planned.is_some_and(|it| it.non_parallel) {
        return Some(format!("`{name}` runs as one subtask only, so give it less to do."));
    }
    let is_head = operator.id == limit.head(picture).id;
    let one_key = skew::one_key_advice(picture, limit).filter(|_| is_head);
    if let Some(advice) = one_key.or_else(|| unfed(picture, limit)) {
        return Some(advice);
    }
    let raise = flag(operator, "parallelism", wider.min(limit.task.max_parallelism));
    let catch = match operator.traits {
        traits if traits.source => " It needs a split for each subtask.",
        traits if traits.owns_resources => " Each subtask opens resources of its own.",
        _ => "",
    };
    let reason = match slowest.cause {
        Cause::Blocking => ", as waiting takes no core",
        Cause::Cores(_) => " once it has them",
        Cause::Computing | Cause::Disk => "",
    };
    Some(format!("Raise the parallelism of `{name}`{reason}: {raise}.{catch}"))
}

/// The advice for a source task that has fewer splits than subtasks.
fn unfed(picture: &Picture, limit: &LimitingTask) -> Option<String> {
    let (source, width) = (limit.head(picture), limit.task.parallelism);
    let fed = limit.rates(picture).iter().filter(|&&rate| rate > 0.0).count();
    (source.traits.source && (1..width).contains(&fed)).then(|| {
        format!(
            "Only {fed} of {width} subtasks get input: call `.rebalance()` after `{}`, or give it more splits.",
            source.name
        )
    })
}

/// A call that does not return is never timed, so it shows only as busy time that no operator accounts for.
fn stuck(picture: &Picture, limit: &LimitingTask) -> Option<Finding> {
    let thread = &limit.task.subtasks[limit.subtask];
    let silent_ms = thread.silent_ms.filter(|&ms| ms >= STUCK_MS && limit.busy() >= SATURATED)?;
    let chain = || {
        picture
            .operators_of(limit.task)
            .filter_map(|it| Some((it, it.subtasks.get(limit.subtask)?)))
    };
    let timed: f64 = chain().filter_map(|(_, figures)| figures.time).map(|time| time.busy).sum();
    // Each operator calls the next, so the last one that is in a call is the one that runs.
    let (operator, _) = chain().filter(|(_, figures)| figures.in_call).last()?;
    // A source that blocks while it has nothing to read is only waiting for data.
    if timed > 0.5 || operator.traits.source {
        return None;
    }
    let evidence = format!(
        "Subtask {} has taken no record for {}: a call to `{}` does not return.",
        limit.subtask,
        millis(silent_ms as f64),
        operator.name
    );
    let suspect = if thread.cpu >= Some(0.25) {
        "an endless loop"
    } else {
        "a deadlock, or a call without a timeout"
    };
    let evidence = [evidence].into_iter().chain(limit.harm(picture));
    let fix = format!("Look in `{}` for {suspect}.", operator.name);
    Some(finding(Bottleneck, limit.task, Some(operator), evidence, [fix]))
}

/// Whether a Flink job looks as if it only reads a bounded input as fast as it can.
fn is_flat_out(picture: &Picture, limit: &LimitingTask) -> bool {
    let operators =
        picture.operators_of(limit.task).filter_map(|it| it.subtasks.get(limit.subtask));
    let records = operators.map(|it| it.records_in_per_s).fold(0.0, f64::max);
    picture.batch || limit.busy() * 1e9 < HEAVY_NANOS * records && !limit.has_backlog(picture)
}

fn loads_from_disk(picture: &Picture, limit: &LimitingTask) -> bool {
    SlowestOperator::find(picture, limit).is_some_and(|it| it.cause == Cause::Disk)
}

/// A chainring job on Flink times its operators, but not whether they compute or wait.
fn hosted(picture: &Picture, limit: &LimitingTask) -> Option<Finding> {
    let slowest = SlowestOperator::find(picture, limit)?;
    // Its name in settings lacks the words that Flink adds.
    let name = &slowest.operator.name;
    let name = name.strip_prefix("Source: ").or(name.strip_suffix(": Writer")).unwrap_or(name);
    let wider = (limit.task.parallelism * 2).min(limit.task.max_parallelism);
    let raise = define_flag(&format!("chainring.operator.{name}.parallelism"), wider);
    let fix = [
        "If it waits in a call, make that in `.async_map(..)`, which keeps many in flight.".into(),
        format!("Either way, more subtasks share the work: resume from a savepoint with {raise}."),
    ];
    let fix = slowest.disk_reads.map(|_| DiskReads::fix(picture)).into_iter().chain(fix);
    let cost = [slowest.amount()].into_iter().chain(slowest.disk_reads.map(|it| it.evidence()));
    let evidence = load(picture, limit).chain(cost).chain(limit.harm(picture));
    Some(finding(Bottleneck, limit.task, Some(slowest.operator), evidence, fix))
}

fn in_flink(picture: &Picture, limit: &LimitingTask) -> Finding {
    let (task, operator) = (limit.task, sole_operator(picture, limit.task));
    let (unknown, search) = match operator {
        Some(only) => (
            format!("Flink cannot show whether `{}` computes or waits.", only.name),
            "Its flame graph (`rest.flamegraph.enabled: true`) tells which.",
        ),
        None => (
            format!(
                "Flink times whole tasks, so it cannot show which of {} is slow, or whether that \
                 computes or waits.",
                operator_names(picture, task)
            ),
            "Find the operator in the flame graph (`rest.flamegraph.enabled: true`), or call \
             `.disableChaining()` on the suspects for one run.",
        ),
    };
    let unblock = match operator.map(|it| it.traits).unwrap_or_default() {
        traits if traits.sink => "write in larger batches or use an asynchronous sink",
        traits if traits.source => "speed up what it reads from",
        traits if traits.asynchronous => "raise the capacity given to `AsyncDataStream`",
        _ => "make the call with `AsyncDataStream.unorderedWait(..)`",
    };
    let widen = unfed(picture, limit).unwrap_or_else(|| {
        if task.parallelism < task.max_parallelism {
            let wider = (task.parallelism * 2).min(task.max_parallelism);
            format!("Either way, more subtasks share the work: `.setParallelism({wider})`.")
        } else {
            "If it computes, make it cheaper: the task is at its max parallelism.".into()
        }
    });
    let network = (limit.busy() < 0.5).then(|| {
        "As no subtask is very busy, look also at the network and at garbage collection.".to_owned()
    });
    let evidence = load(picture, limit).chain(limit.harm(picture)).chain([unknown]);
    let fix = [search.into(), format!("If it waits, {unblock}."), widen].into_iter().chain(network);
    finding(Bottleneck, task, operator, evidence, fix)
}
