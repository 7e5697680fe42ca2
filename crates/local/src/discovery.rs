//! Looks for a source's splits.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use chainring_chain::source::{Discovered, Enumerator, EnumeratorFactory};
use chainring_chain::{Failure, Fallible, catch_panic};
use chainring_checkpoint::OperatorState;
use chainring_plan::keys;

use crate::coordinator::Event;
use crate::deployment::{Deployment, Notification};

/// One source's enumerator. It is made at the first look, since that may block too.
pub(crate) struct Discovery {
    pub deployment: Arc<Deployment>,
    pub source: usize,
    pub factory: EnumeratorFactory,
    pub restored: OperatorState,
    pub enumerator: Option<Box<dyn Enumerator>>,
}

impl Discovery {
    /// Looks once, and reports what it finds. Gives the pause before the next look, if any.
    pub fn look(&mut self) -> Option<Duration> {
        // Users' serde code runs here too, and a thread that died of it would be waited for in vain.
        match catch_panic(|| self.find()).flatten() {
            Ok(found) => {
                let again = found.again;
                self.deployment.notify(Notification::Discovered(self.source, found));
                again
            }
            Err(cause) => {
                let failure = Failure::new(self.deployment.plan.operator(self.source), cause);
                self.deployment.notify(Event::Failed(failure.into()));
                None
            }
        }
    }

    fn find(&mut self) -> Fallible<Discovered> {
        let (plan, restored) = (&self.deployment.plan, std::mem::take(&mut self.restored));
        let enumerator = match self.enumerator.take() {
            Some(enumerator) => enumerator,
            None => {
                let droppable = plan.settings.get(&keys::DROP_FIELDS);
                (self.factory)(restored.enumerator.as_deref(), &droppable)?
            }
        };
        let time = restored.enumerator_time_ms.and_then(|time| u64::try_from(time).ok());
        let time = time.map(|time| UNIX_EPOCH + Duration::from_millis(time));
        self.enumerator.insert(enumerator).discover(plan.operator(self.source).parallelism, time)
    }
}
