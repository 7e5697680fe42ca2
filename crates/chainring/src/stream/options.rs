//! The calls that name an operator and decide where it runs.

use chainring_plan::{IgnoredCall, Operator, Site};

use super::DataStream;
use crate::builder::Builder;

/// What such a call applies to.
#[derive(Clone, Copy)]
pub(crate) enum Producer {
    Operator(usize),
    /// Nothing: the stream was made by this method, which adds no operator.
    After(&'static str),
}

impl Producer {
    #[track_caller]
    pub fn edit(self, builder: &Builder, call: &'static str, edit: impl FnOnce(&mut Operator)) {
        let graph = &mut builder.job().program.graph;
        match self {
            Self::Operator(index) => edit(&mut graph.operators[index]),
            Self::After(after) => {
                graph.ignored_calls.push(IgnoredCall { call, after, at: Site::caller() });
            }
        }
    }
}

/// The methods, for a type whose method `producer` gives its builder and its [`Producer`].
macro_rules! operator_options {
    () => {
        /// Names the operator in plans, metrics, errors and settings. Without a
        /// [`uid`](Self::uid), its state is stored under the name.
        #[track_caller]
        pub fn name(self, name: impl Into<String>) -> Self {
            self.option("name", |operator| operator.name = Some(name.into()))
        }

        /// Sets the id that the operator's state is stored under, so that it may be renamed.
        #[track_caller]
        pub fn uid(self, uid: impl Into<String>) -> Self {
            let uid = chainring_plan::Stated::here(uid.into());
            self.option("uid", |operator| operator.uid = Some(uid))
        }

        /// Sets how many subtasks run the operator. It chains only to neighbours with as many.
        #[track_caller]
        pub fn parallelism(self, subtasks: usize) -> Self {
            let subtasks = chainring_plan::Stated::here(subtasks);
            self.option("parallelism", |operator| operator.parallelism = Some(subtasks))
        }

        /// Sets the operator's number of key groups, and so its highest parallelism. The default
        /// is 128. It cannot change once the operator has keyed state.
        #[track_caller]
        pub fn max_parallelism(self, key_groups: usize) -> Self {
            let groups = chainring_plan::Stated::here(key_groups);
            self.option("max_parallelism", |operator| operator.max_parallelism = Some(groups))
        }

        /// Puts the operator into a slot sharing group. Operators downstream inherit it.
        #[track_caller]
        pub fn slot_sharing_group(self, group: impl Into<String>) -> Self {
            let group = chainring_plan::Stated::here(group.into());
            self.option("slot_sharing_group", |operator| operator.slot_sharing_group = Some(group))
        }

        /// Cuts the chain before the operator.
        #[track_caller]
        pub fn start_new_chain(self) -> Self {
            let chaining = chainring_plan::Stated::here(chainring_plan::Chaining::StartNewChain);
            self.option("start_new_chain", |operator| operator.chaining = Some(chaining))
        }

        /// Cuts the chain before and after the operator.
        #[track_caller]
        pub fn disable_chaining(self) -> Self {
            let chaining = chainring_plan::Stated::here(chainring_plan::Chaining::Disabled);
            self.option("disable_chaining", |operator| operator.chaining = Some(chaining))
        }

        #[track_caller]
        fn option(
            self,
            call: &'static str,
            edit: impl FnOnce(&mut chainring_plan::Operator),
        ) -> Self {
            let (builder, producer) = self.producer();
            producer.edit(builder, call, edit);
            self
        }
    };
}

pub(crate) use operator_options;

/// These apply to the operator that made the stream. After a call that adds none, such as `union`
/// or `rebalance`, they have no effect, and the plan warns of that.
impl<T> DataStream<T> {
    operator_options!();

    fn producer(&self) -> (&Builder, Producer) {
        (&self.builder, self.producer)
    }
}
