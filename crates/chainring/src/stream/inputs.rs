//! One stream or two, as what a single operator reads.

use std::marker::PhantomData;
use std::sync::Arc;

use chainring_chain::Operator;
use chainring_operators::{Tagging, TwoInputs};

use super::DataStream;
use crate::builder::{Builder, PendingEdge, StreamNode};
use crate::{Data, Either};

type Adapter = fn(Box<dyn Operator>) -> Box<dyn Operator>;

/// The inputs of an operator whose function takes `T`s.
pub(crate) struct Inputs<T> {
    pub builder: Builder,
    pub edges: Vec<Vec<PendingEdge>>,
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
            edges: self.edges,
            adapter: Some(adapter),
            record: PhantomData,
        }
    }

    #[track_caller]
    pub fn add_second<B>(&mut self, other: Inputs<B>) {
        if self.edges.len() + other.edges.len() > 2 {
            self.builder.refuse("an operator has at most two inputs; process the first two before");
        }
        for edges in other.edges {
            self.edges.push(self.builder.admit(&other.builder, edges));
        }
    }

    /// Adds the operator that reads them.
    pub fn then<U: Data>(self, mut node: StreamNode) -> DataStream<U> {
        if let Some(adapter) = self.adapter {
            let inner = node.factory;
            node.factory = Arc::new(move |setup| inner(setup).map(adapter));
        }
        DataStream::of(node.add_to(&self.builder, self.edges), self.builder)
    }
}

impl<T> From<DataStream<T>> for Inputs<T> {
    fn from(DataStream { builder, edges, .. }: DataStream<T>) -> Self {
        Self { builder, edges: vec![edges], adapter: None, record: PhantomData }
    }
}

impl<T> Clone for Inputs<T> {
    fn clone(&self) -> Self {
        Self { builder: self.builder.clone(), edges: self.edges.clone(), ..*self }
    }
}
