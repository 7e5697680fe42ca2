//! One stream or two, as what a single operator reads.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::{Instance, Operator};
use chainring_operators::{Tagging, TwoInputs};

use super::DataStream;
use crate::builder::{Builder, Feed, Node};
use crate::{Data, Either};

type Adapter = fn(Box<dyn Operator>) -> Box<dyn Operator>;

/// The inputs of an operator whose function takes `T`s.
pub(crate) struct Inputs<T> {
    pub builder: Builder,
    pub feeds: Vec<Vec<Feed>>,
    /// Turns the records of two inputs into `T`s.
    adapter: Option<Adapter>,
    record: PhantomData<fn() -> T>,
}

impl<T: Data> Inputs<T> {
    #[track_caller]
    pub fn pair<B: Data>(mut self, other: Inputs<B>) -> Inputs<Either<T, B>> {
        self.add_second(other);
        let adapter: Adapter =
            |inner| Box::new(TwoInputs { adapter: Tagging::<T, B>::default(), inner });
        Inputs {
            builder: self.builder,
            feeds: self.feeds,
            adapter: Some(adapter),
            record: PhantomData,
        }
    }

    #[track_caller]
    pub fn add_second<B>(&mut self, other: Inputs<B>) {
        if self.feeds.len() + other.feeds.len() > 2 {
            self.builder.refuse("an operator has at most two inputs; process the first two before");
        }
        for feeds in other.feeds {
            self.feeds.push(self.builder.admit(&other.builder, feeds));
        }
    }

    /// Adds the operator that reads them.
    pub fn then<U: Data>(self, mut node: Node) -> DataStream<U> {
        if let Some(adapter) = self.adapter {
            let inner = node.spec.factory;
            node.spec.factory = Arc::new(move |setup| match inner(setup)? {
                Instance::Operator(operator) => Ok(Instance::Operator(adapter(operator))),
                source => Ok(source),
            });
        }
        DataStream::of(self.builder, self.feeds, node)
    }
}

impl<T> From<DataStream<T>> for Inputs<T> {
    fn from(DataStream { builder, feeds, .. }: DataStream<T>) -> Self {
        Self { builder, feeds: vec![feeds], adapter: None, record: PhantomData }
    }
}

impl<T> Clone for Inputs<T> {
    fn clone(&self) -> Self {
        Self { builder: self.builder.clone(), feeds: self.feeds.clone(), ..*self }
    }
}
