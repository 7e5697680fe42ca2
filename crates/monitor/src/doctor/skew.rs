//! One subtask that cannot keep up because it gets far more than its share.

use super::cost::{Cause, SlowestOperator};
use super::greatest;
use super::pressure::{LimitingTask, SATURATED, busy};
use super::wording::{finding, operator_names, sole_operator};
use crate::facts::OperatorTraits;
use crate::figures::percent;
use crate::picture::{Engine, HotKey};
use crate::{Finding, FindingKind::Skew, Picture};

/// A subtask is hot from this many times the mean rate of the others. A few dozen keys of equal weight
/// already fall unevenly, but rarely by so much.
const HOT: f64 = 2.0;
/// With the others busier than this, the task as a whole is too small.
const ROOM_TO_SPARE: f64 = 0.7;
/// A longer key is cut short in a finding.
const KEY_CHARACTERS: usize = 100;

/// A task with one hot subtask.
struct SkewedTask<'a> {
    picture: &'a Picture,
    limit: &'a LimitingTask<'a>,
    /// The hot subtask's part of the records.
    share: f64,
    /// How busy the other subtasks are, on average.
    others_busy: f64,
    slowest: Option<SlowestOperator<'a>>,
}

pub(super) fn examine(picture: &Picture, limit: &LimitingTask) -> Option<Finding> {
    let skewed = SkewedTask::find(picture, limit).filter(SkewedTask::does_harm)?;
    let operator =
        skewed.slowest.as_ref().map(|it| it.operator).or(sole_operator(picture, limit.task));
    Some(finding(Skew, limit.task, operator, skewed.evidence(), skewed.fix()))
}

impl<'a> SkewedTask<'a> {
    fn find(picture: &'a Picture, limit: &'a LimitingTask<'a>) -> Option<Self> {
        let rates = limit.rates(picture);
        let (rate, all) = (*rates.get(limit.subtask)?, rates.iter().sum::<f64>());
        let others = (rates.len() - 1) as f64;
        let others_busy =
            (limit.task.subtasks.iter().map(busy).sum::<f64>() - limit.busy()) / others;
        let is_hot = rate > 0.0 && rate >= HOT * (all - rate) / others && limit.busy() >= SATURATED;
        (is_hot && others_busy <= ROOM_TO_SPARE).then(|| Self {
            picture,
            limit,
            share: rate / all,
            others_busy,
            slowest: SlowestOperator::find(picture, limit),
        })
    }

    fn does_harm(&self) -> bool {
        let Self { picture, limit, slowest, .. } = self;
        let flat_out =
            slowest.as_ref().filter(|it| !it.stands_out() && !limit.falls_behind(picture));
        if limit.head(picture).traits.source {
            // Splits of unequal length end at different times, and a single split is not skew.
            !picture.batch && flat_out.is_none() && self.share < 1.0
        } else {
            // An even load would need cores that are not there.
            !flat_out.is_some_and(|it| matches!(it.cause, Cause::Cores(_)))
        }
    }

    fn is_keyed(&self) -> bool {
        self.picture.inputs_of(self.limit.index).any(|edge| edge.partitioning == "HASH")
    }

    /// The key that makes up most of the hot subtask's records, if one does.
    fn hot_key(&self) -> Option<&'a HotKey> {
        hottest_key(self.picture, self.limit).filter(|key| key.share >= self.share / 2.0)
    }

    fn evidence(&self) -> Vec<String> {
        let Self { picture, limit, .. } = *self;
        let mut evidence = vec![format!(
            "Subtask {} of {} gets {} of the records and is busy {} of the time; the others average {} busy.",
            limit.subtask,
            limit.task.parallelism,
            percent(self.share),
            percent(limit.busy()),
            percent(self.others_busy),
        )];
        evidence.extend(self.hot_key().map(|key| format!("{}.", describe(key))));
        evidence.extend(self.slowest.iter().flat_map(SlowestOperator::evidence));
        evidence.extend(limit.harm(picture));
        if picture.engine == Engine::Flink && self.is_keyed() {
            evidence
                .push("Flink cannot show which key is hot, or whether it is one or many.".into());
        }
        if picture.engine == Engine::Flink && limit.task.operators.len() > 1 {
            let suspects = operator_names(picture, limit.task);
            evidence
                .push(format!("Flink times whole tasks, so any of {suspects} may take the time."));
        }
        evidence
    }

    fn fix(&self) -> impl Iterator<Item = String> {
        let (head, slowest) = (self.limit.head(self.picture), self.slowest.as_ref());
        let name = &head.name;
        let even_out = match (self.picture.engine, slowest.filter(|it| it.operator.id != head.id)) {
            _ if head.traits.source => {
                format!("Even out the splits of `{name}`, or call `.rebalance()` straight after it.")
            }
            _ if !self.is_keyed() => format!("Deal the records evenly: call `.rebalance()` before `{name}`."),
            (Engine::Flink, _) => "More parallelism will not help, as a key stays with one subtask. Count records \
                 by key to find the hot ones. Then aggregate in two stages: `keyBy` the key with a random salt \
                 added, and `keyBy` the key alone to merge the partial results. Work that needs no keyed state \
                 can move ahead of the `keyBy`."
                .into(),
            (_, Some(later)) => format!(
                "`{}` needs no keys: if the order of its records does not matter, call `.rebalance()` before it.",
                later.operator.name
            ),
            _ if self.hot_key().is_some() || head.traits.commutative_window => spread_key(self.picture, self.limit),
            _ => "No one key is hot, but too many fall to this subtask. Key by something with more values, \
                  or raise the parallelism, which deals the keys out anew."
                .into(),
        };
        let blocking = slowest.filter(|it| {
            let OperatorTraits { source, sink, asynchronous, .. } = it.operator.traits;
            it.cause == Cause::Blocking && !(source || sink || asynchronous)
        });
        let unblock = blocking.map(|it| {
            format!(
                "The blocking call of `{}` can go into the async map, `.async_map(..)`.",
                it.operator.name
            )
        });
        [even_out].into_iter().chain(unblock)
    }
}

/// The advice for a task that more subtasks would not help, as most of its records have one key.
pub(super) fn one_key_advice(picture: &Picture, limit: &LimitingTask) -> Option<String> {
    let key = hottest_key(picture, limit).filter(|key| key.share > 0.5)?;
    Some(format!("{}. {}", describe(key), spread_key(picture, limit)))
}

fn hottest_key<'a>(picture: &'a Picture, limit: &LimitingTask) -> Option<&'a HotKey> {
    let input = greatest(picture.inputs_of(limit.index), |edge| edge.records_per_s.unwrap_or(0.0))?;
    input.hot_keys.iter().find(|key| key.subtask == limit.subtask)
}

fn describe(hot: &HotKey) -> String {
    let subject = match &hot.key {
        Some(key) => match key.char_indices().nth(KEY_CHARACTERS) {
            Some((end, _)) => format!("The key {}…", &key[..end]),
            None => format!("The key {key}"),
        },
        None => "One key (`chainring.ui.key-values` hides which)".into(),
    };
    format!("{subject} has about {} of all records", percent(hot.share))
}

fn spread_key(picture: &Picture, limit: &LimitingTask) -> String {
    let head = limit.head(picture);
    let advice = if head.traits.commutative_window {
        format!(
            "Call `.two_stage()` on the windowed stream of `{}`: it combines records before the exchange, \
             with the same results.",
            head.name
        )
    } else {
        format!(
            "Move what needs no keyed state out of `{}` and ahead of the `key_by`, or add a salt to the \
             hot key and merge the partial results in a second step.",
            head.name
        )
    };
    format!("More parallelism will not help, as a key stays with one subtask. {advice}")
}
