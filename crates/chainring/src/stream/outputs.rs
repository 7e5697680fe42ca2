//! An operator's outputs beside the main one.

use std::marker::PhantomData;

use chainring_operators::ERRORS;
use chainring_plan::{ExtraOutputs, OnError};

use super::{DataStream, Producer};
use crate::builder::PendingEdge;
use crate::{Data, Rejected, SideOutput};

impl<T: Data> DataStream<T> {
    /// What the operator that made this stream sends to `side`: a process function's
    /// [`emit_to`](crate::Context::emit_to), or the late records of a window or join.
    ///
    /// ```
    /// # use chainring::prelude::*;
    /// const ODD: SideOutput<u32> = SideOutput::new("odd");
    ///
    /// let env = Env::new();
    /// let even = env.items(1..=4).process(|n: u32, context| {
    ///     if n % 2 == 0 { context.emit(n) } else { context.emit_to(ODD, n) }
    ///     Ok(())
    /// });
    /// let odd = even.side_output(ODD).collect();
    /// env.execute("split")?;
    /// assert_eq!(odd.into_vec(), [1, 3]);
    /// # Ok::<(), chainring::Error>(())
    /// ```
    #[track_caller]
    pub fn side_output<S: Data>(&self, side: SideOutput<S>) -> DataStream<S> {
        if !matches!(self.extra_outputs(), Some((_, ExtraOutputs::Side))) {
            self.builder.refuse(
                "`side_output` must come straight after a process function, a window or a join",
            );
        }
        self.side(side.name(), "side_output")
    }

    /// Counts and drops the records that this source or fallible function rejects, where they
    /// would fail the job.
    #[track_caller]
    pub fn skip_errors(self) -> Self {
        self.tolerate_errors("skip_errors");
        self
    }

    /// The records that this source or fallible function rejects, each with the reason. They no
    /// longer fail the job.
    #[track_caller]
    pub fn errors(&self) -> DataStream<Rejected> {
        self.tolerate_errors("errors");
        self.side(ERRORS, "errors")
    }

    #[track_caller]
    fn tolerate_errors(&self, call: &str) {
        match self.extra_outputs() {
            Some((operator, ExtraOutputs::Errors(_))) => {
                self.builder.job().program.graph.operators[operator].extra_outputs =
                    ExtraOutputs::Errors(OnError::Skip);
            }
            _ => self.builder.refuse(format_args!(
                "`{call}` must come straight after a source, a `try_` function, `map_with` or \
                 `async_map`"
            )),
        }
    }

    /// The operator that this stream comes straight from, and what else that can emit.
    fn extra_outputs(&self) -> Option<(usize, ExtraOutputs)> {
        let Producer::Operator(operator) = self.producer else { return None };
        Some((operator, self.builder.job().program.graph.operators[operator].extra_outputs))
    }

    fn side<S: Data>(&self, name: &'static str, call: &'static str) -> DataStream<S> {
        DataStream {
            builder: self.builder.clone(),
            edges: vec![PendingEdge::new::<S>(self.edges[0].from, Some(name))],
            producer: Producer::After(call),
            record: PhantomData,
        }
    }
}
