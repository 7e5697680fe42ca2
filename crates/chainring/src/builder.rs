//! The untyped core of the API: a job's graph while it is being declared.

use std::fmt;
use std::sync::Arc;

use chainring_chain::source::EnumeratorFactory;
use chainring_chain::{
    Batch, BoxBatch, Data, EdgeSpec, Factory, Fallible, Instance, OnError, Operator, OperatorSpec,
    Router, Setup,
};
use chainring_local::Program;
use chainring_monitor::facts::OperatorTraits;
use chainring_operators::time::Watermarks;
use chainring_plan::{self as plan, Edge, Origin, Partitioning, Role, Settings, Site, Stated};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::Error;

/// Shared by an environment and all its streams.
#[derive(Clone)]
pub(crate) struct Builder(Arc<Mutex<Option<Draft>>>);

#[derive(Default)]
pub(crate) struct Draft {
    pub program: Program,
    pub settings: Settings,
    /// For each operator, the outputs that it has beside the main one.
    pub extras: Vec<Extras>,
    /// The first misuse. It is kept until the job is planned, so that calls need no `?`.
    pub mistake: Option<Error>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Extras {
    pub side_outputs: bool,
    pub errors: bool,
}

/// One stream that an operator reads: an edge that lacks its consumer.
#[derive(Clone)]
pub(crate) struct Feed {
    pub from: usize,
    pub side: Option<&'static str>,
    pub new_batch: fn() -> BoxBatch,
    pub partitioning: Option<Stated<Partitioning>>,
    pub router: Option<Arc<dyn Router>>,
}

impl Feed {
    pub fn new<T: Data>(from: usize, side: Option<&'static str>) -> Self {
        let new_batch = || Box::new(Batch::<T>::default()) as BoxBatch;
        Self { from, side, new_batch, partitioning: None, router: None }
    }
}

/// An operator that is not yet in the graph.
pub(crate) struct Node {
    pub declared: plan::Operator,
    pub spec: OperatorSpec,
    pub traits: OperatorTraits,
    pub extras: Extras,
}

impl Node {
    /// A stateless operator with one output, created at the caller's line.
    #[track_caller]
    pub fn new<O: Operator + 'static>(
        kind: &'static str,
        open: impl Fn(Setup) -> Fallible<O> + Send + Sync + 'static,
    ) -> Self {
        Self::of_factory(
            kind,
            Arc::new(move |setup| Ok(Instance::Operator(Box::new(open(setup)?)))),
        )
        .of_type::<O>()
    }

    #[track_caller]
    pub fn of_factory(kind: &'static str, factory: Factory) -> Self {
        let location = std::panic::Location::caller();
        Self {
            declared: plan::Operator::new(kind, Role::Transform, location),
            spec: OperatorSpec {
                location,
                factory,
                enumerator: None,
                replays: true,
                in_process: false,
                waits_for_watermarks: false,
                max_ahead: None,
                on_error: OnError::Fail,
            },
            traits: OperatorTraits::default(),
            extras: Extras::default(),
        }
    }

    pub fn of_type<O>(mut self) -> Self {
        self.declared.rust_type = std::any::type_name::<O>();
        self
    }

    pub fn source(mut self, enumerator: EnumeratorFactory, replays: bool) -> Self {
        self.declared.role = Role::Source;
        (self.spec.enumerator, self.spec.replays) = (Some(enumerator), replays);
        self.traits.source = true;
        self.stateful("source").with_errors()
    }

    pub fn sink(mut self) -> Self {
        self.declared.role = Role::Sink;
        self.traits.sink = true;
        self
    }

    /// The kind is stored in checkpoints and is part of default ids, so it must never change.
    pub fn stateful(mut self, kind: &'static str) -> Self {
        self.declared.state = Some(kind);
        self
    }

    pub fn waiting_for_watermarks(mut self, waits: bool) -> Self {
        self.spec.waits_for_watermarks = waits;
        self.traits.timers = waits;
        self
    }

    pub fn using_event_time(mut self, uses: bool) -> Self {
        self.traits.event_time = uses;
        self
    }

    pub fn making_watermarks(mut self, watermarks: Option<Watermarks>) -> Self {
        self.spec.max_ahead = watermarks.map(|it| it.max_ahead_millis());
        self.using_event_time(watermarks.is_some())
    }

    pub fn in_process(mut self) -> Self {
        self.spec.in_process = true;
        self
    }

    pub fn owning_resources(mut self) -> Self {
        self.traits.owns_resources = true;
        self
    }

    pub fn with_side_outputs(mut self) -> Self {
        self.extras.side_outputs = true;
        self
    }

    pub fn with_errors(mut self) -> Self {
        self.extras.errors = true;
        self
    }

    pub fn non_parallel(mut self, non_parallel: bool) -> Self {
        self.declared.non_parallel = non_parallel;
        self
    }

    pub fn inheriting_parallelism(mut self) -> Self {
        self.declared.inherits_parallelism = true;
        self.traits.inherits_parallelism = true;
        self
    }
}

impl Builder {
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Mutex::new(Some(Draft { settings, ..Draft::default() }))))
    }

    #[track_caller]
    pub fn draft(&self) -> MappedMutexGuard<'_, Draft> {
        match MutexGuard::try_map(self.0.lock(), Option::as_mut) {
            Ok(draft) => draft,
            Err(_) => panic!("this stream's job has been started, and takes no more operators"),
        }
    }

    /// Takes the job out, so that streams which are still around keep nothing of it alive.
    pub fn take(&self) -> Draft {
        self.0.lock().take().expect("starting a job consumes its environment")
    }

    /// Adds an operator that reads these inputs, and gives its index.
    pub fn add(&self, inputs: Vec<Vec<Feed>>, node: Node) -> usize {
        let Draft { program: Program { graph, blueprint, traits }, extras, .. } =
            &mut *self.draft();
        let to = graph.operators.len();
        graph.operators.push(node.declared);
        blueprint.operators.push(node.spec);
        traits.push(node.traits);
        extras.push(node.extras);
        for (input, feeds) in inputs.into_iter().enumerate() {
            for Feed { from, side, new_batch, partitioning, router } in feeds {
                let side_output = side.map(str::to_owned);
                graph.edges.push(Edge { from, side_output, to, input, partitioning });
                blueprint.edges.push(EdgeSpec { from, side, to, input, new_batch, router });
            }
        }
        to
    }

    /// Notes a misuse at the caller's line. The job will not be planned.
    #[track_caller]
    pub fn refuse(&self, why: impl fmt::Display) {
        self.refuse_at(std::panic::Location::caller(), why);
    }

    pub fn refuse_at(&self, at: Site, why: impl fmt::Display) {
        self.draft().mistake.get_or_insert(Error::usage(format!("{}: {why}", Origin::Code(at))));
    }

    /// The other stream's feeds if it is of this job. Otherwise none, and the job is refused.
    #[track_caller]
    pub fn admit(&self, other: &Self, feeds: Vec<Feed>) -> Vec<Feed> {
        if Arc::ptr_eq(&self.0, &other.0) {
            return feeds;
        }
        self.refuse("these streams belong to different environments");
        Vec::new()
    }
}
