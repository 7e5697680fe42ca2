//! Looks for a source's splits.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use chainring_chain::Failure;
use chainring_chain::notice::Scope;
use chainring_chain::source::{EnumeratorFactory, LazyEnumerator};
use chainring_checkpoint::OperatorState;
use chainring_plan::keys;

use crate::coordinator::Event;
use crate::deployment::{Deployment, Notification};

/// Runs one source's enumerator, and tells the deployment what comes of each look.
pub(crate) struct Discovery {
    deployment: Arc<Deployment>,
    source: usize,
    enumerator: LazyEnumerator,
}

impl Discovery {
    pub fn new(
        deployment: Arc<Deployment>,
        source: usize,
        factory: EnumeratorFactory,
        restored: OperatorState,
    ) -> Self {
        let time = restored.enumerator_time_ms.and_then(|time| u64::try_from(time).ok());
        let time = time.map(|time| UNIX_EPOCH + Duration::from_millis(time));
        let droppable = deployment.plan.settings.get(&keys::DROP_FIELDS);
        let enumerator = LazyEnumerator::new(factory, restored.enumerator, time, droppable);
        Self { deployment, source, enumerator }
    }

    /// Looks once, and reports what it finds. Gives the pause before the next look, if any.
    pub fn look(&mut self) -> Option<Duration> {
        let source = self.deployment.plan.operator(self.source);
        let _scope = Scope::current().at(&source.name, None).enter();
        match self.enumerator.look(source.parallelism) {
            Ok(found) => {
                let again = found.again;
                self.deployment.notify(Notification::Discovered(self.source, found));
                again
            }
            Err(cause) => {
                self.deployment.notify(Event::Failed(Failure::new(source, cause).into()));
                None
            }
        }
    }
}
