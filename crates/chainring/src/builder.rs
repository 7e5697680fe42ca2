//! The untyped core of the API: a job's graph while it is being declared.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

pub(crate) use chainring_chain::PendingEdge;
use chainring_chain::{Factory, Fallible, Operator, OperatorCode, Setup};
use chainring_local::Program;
use chainring_operators::keyed::{Clock, TimeToLive};
use chainring_plan::{self as plan, Category, Edge, Expiry, ExtraOutputs, OnError, Origin};
use chainring_plan::{Scaling, Settings, Site, TimeUse};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::Error;

/// Shared by an environment and all its streams.
#[derive(Clone)]
pub(crate) struct Builder(Arc<Mutex<Option<DeclaredJob>>>);

/// All that has been declared so far.
#[derive(Default)]
pub(crate) struct DeclaredJob {
    pub program: Program,
    pub settings: Settings,
    /// The first misuse. It is kept until the job is planned, so that calls need no `?`.
    pub mistake: Option<Error>,
}

/// An operator with input that is not yet in the graph: its declaration and its code.
pub(crate) struct StreamNode {
    pub declared: plan::Operator,
    pub factory: Factory<dyn Operator>,
}

impl StreamNode {
    /// A stateless operator with one output, created at the caller's line.
    #[track_caller]
    pub fn new<O: Operator + 'static>(
        kind: &'static str,
        open: impl Fn(Setup) -> Fallible<O> + Send + Sync + 'static,
    ) -> Self {
        Self::of_factory::<O>(kind, Arc::new(move |setup| Ok(Box::new(open(setup)?))))
    }

    /// The same for an operator that is boxed already. `O` tells it from other unnamed operators.
    #[track_caller]
    pub fn of_factory<O>(kind: &'static str, factory: Factory<dyn Operator>) -> Self {
        let declared = plan::Operator::new(kind, Category::Transform, Site::caller());
        Self { declared: plan::Operator { rust_type: type_name::<O>(), ..declared }, factory }
    }

    /// Has a [rehearsal](Setup::is_rehearsal) open `stand_in`, which loads the same state.
    pub fn rehearsed_by(self, stand_in: Self) -> Self {
        let (own, stand_in) = (self.factory, stand_in.factory);
        let open =
            move |setup: Setup| if setup.is_rehearsal { stand_in(setup) } else { own(setup) };
        Self { factory: Arc::new(open), ..self }
    }

    /// Adds it to the graph, and gives its index.
    pub fn add_to(self, builder: &Builder, inputs: Vec<Vec<PendingEdge>>) -> usize {
        builder.add(self.declared, OperatorCode::Operator(self.factory), inputs)
    }

    pub fn category(mut self, category: Category) -> Self {
        self.declared.category = category;
        self
    }

    /// See [`plan::Operator::state`]: the kind must never change.
    pub fn stateful(mut self, kind: &'static str) -> Self {
        self.declared.state = Some(kind);
        self
    }

    pub fn scaling(mut self, scaling: Scaling) -> Self {
        self.declared.scaling = scaling;
        self
    }

    /// An operator that needs watermarks for one reason does so whatever else it has.
    pub fn time(mut self, time: TimeUse) -> Self {
        if self.declared.time != TimeUse::EventTime {
            self.declared.time = time;
        }
        self
    }

    pub fn owning_resources(mut self) -> Self {
        self.declared.owns_resources = true;
        self
    }

    /// For an operator whose state goes with its time window, or with its join's interval.
    pub fn windowed(mut self) -> Self {
        self.declared.expiry = Expiry::Window;
        self
    }

    pub fn time_to_live(mut self, time_to_live: Option<TimeToLive>) -> Self {
        let Some(TimeToLive { clock, .. }) = time_to_live else { return self };
        self.declared.expiry = Expiry::TimeToLive;
        if clock == Clock::Event { self.time(TimeUse::EventTime) } else { self }
    }

    pub fn with_side_outputs(mut self) -> Self {
        self.declared.extra_outputs = ExtraOutputs::Side;
        self
    }

    pub fn with_errors(mut self) -> Self {
        self.declared.extra_outputs = ExtraOutputs::Errors(OnError::Fail);
        self
    }
}

impl Builder {
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Mutex::new(Some(DeclaredJob { settings, ..DeclaredJob::default() }))))
    }

    #[track_caller]
    pub fn job(&self) -> MappedMutexGuard<'_, DeclaredJob> {
        match MutexGuard::try_map(self.0.lock(), Option::as_mut) {
            Ok(job) => job,
            Err(_) => panic!("this stream's job has been started, and takes no more operators"),
        }
    }

    /// Takes the job out, so that streams which are still around keep nothing of it alive.
    pub fn take(&self) -> DeclaredJob {
        self.0.lock().take().expect("starting a job consumes its environment")
    }

    /// Adds an operator that reads these inputs, and gives its index.
    pub fn add(
        &self,
        declared: plan::Operator,
        code: OperatorCode,
        inputs: Vec<Vec<PendingEdge>>,
    ) -> usize {
        let Program { graph, blueprint } = &mut self.job().program;
        let to = graph.operators.len();
        graph.operators.push(declared);
        blueprint.operators.push(code);
        for (input, edges) in inputs.into_iter().enumerate() {
            for PendingEdge { from, side_output, partitioning, is_changelog, code } in edges {
                graph.edges.push(Edge { from, side_output, to, input, partitioning, is_changelog });
                blueprint.edges.push(code);
            }
        }
        to
    }

    /// Notes a misuse at the caller's line. The job will not be planned.
    #[track_caller]
    pub fn refuse(&self, why: impl fmt::Display) {
        self.refuse_at(Site::caller(), why);
    }

    pub fn refuse_at(&self, at: Site, why: impl fmt::Display) {
        self.job().mistake.get_or_insert(Error::usage(format!("{}: {why}", Origin::Code(at))));
    }

    /// Returns the other stream's edges if it belongs to this job. Otherwise records a misuse.
    #[track_caller]
    pub fn admit(&self, other: &Self, edges: Vec<PendingEdge>) -> Vec<PendingEdge> {
        if Arc::ptr_eq(&self.0, &other.0) {
            return edges;
        }
        self.refuse("these streams belong to different environments");
        Vec::new()
    }
}
