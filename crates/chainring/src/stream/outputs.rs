//! An operator's outputs beside the main one.

use std::marker::PhantomData;

use chainring_chain::OnError;
use chainring_operators::ERRORS;

use super::{DataStream, Producer};
use crate::builder::{Extras, Feed};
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
        if self.operator_with(|extras| extras.side_outputs).is_none() {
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
        match self.operator_with(|extras| extras.errors) {
            Some(operator) => {
                self.builder.draft().program.blueprint.operators[operator].on_error = OnError::Skip;
            }
            None => self.builder.refuse(format_args!(
                "`{call}` must come straight after a source, a `try_` function, `map_with` or \
                 `async_map`"
            )),
        }
    }

    fn operator_with(&self, has: fn(Extras) -> bool) -> Option<usize> {
        let Producer::Operator(operator) = self.producer else { return None };
        has(self.builder.draft().extras[operator]).then_some(operator)
    }

    fn side<S: Data>(&self, name: &'static str, call: &'static str) -> DataStream<S> {
        DataStream {
            builder: self.builder.clone(),
            feeds: vec![Feed::new::<S>(self.feeds[0].from, Some(name))],
            producer: Producer::After(call),
            record: PhantomData,
        }
    }
}
