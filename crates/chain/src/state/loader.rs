//! Decodes stored values, and refuses to lose the values of a field that was renamed.

use chainring_codec::{DroppedFields, Error, Fate};
use chainring_plan::keys::DROP_FIELDS;

use crate::{BoxError, Data, Fallible, Permanent, notice};

/// Loads the values of one type.
#[derive(Default)]
pub(crate) struct Loader(DroppedFields);

impl Loader {
    /// Reads one value off the front of `bytes`.
    #[inline]
    pub fn next<T: Data>(&mut self, bytes: &mut &[u8]) -> Result<T, Error> {
        self.0.decode(bytes)
    }

    /// Adds what another has found.
    pub fn absorb(&mut self, other: Self) {
        self.0.absorb(other.0);
    }

    /// Refuses the fields that may have been renamed and are not `droppable`, and warns of others.
    pub fn finish(self, operator: &str, droppable: &[String]) -> Fallible {
        let list = |wanted: &dyn Fn(&str, Fate) -> bool| {
            let names = self.0.found().filter(|(name, fate)| wanted(name, *fate));
            names.map(|(name, _)| name.escape_debug().to_string()).collect::<Vec<_>>().join(",")
        };
        let is_droppable = |name: &str| droppable.iter().any(|it| it == name);
        let refused = list(&|name, fate| fate == Fate::MaybeRenamed && !is_droppable(name));
        if !refused.is_empty() {
            return Err(does_not_load(format_args!(
                "it has values in fields that its type no longer has: {refused}. If a field was \
                 renamed, give it #[serde(alias = \"its old name\")]. To drop the values, pass \
                 -D {}={}",
                DROP_FIELDS.name,
                list(&|_, fate| fate == Fate::MaybeRenamed),
            )));
        }
        let dropped = list(&|_, _| true);
        if !dropped.is_empty() {
            notice::warn(format_args!(
                "the stored state of `{operator}` has fields that its type no longer has, and they \
                 are dropped: {dropped}"
            ));
        }
        Ok(())
    }
}

/// Decodes an operator's restored values.
pub fn load_all<'a, T: Data>(
    stored: impl IntoIterator<Item = &'a [u8]>,
    operator: &str,
    droppable: &[String],
) -> Fallible<Vec<T>> {
    let mut loader = Loader::default();
    let values = stored.into_iter().map(|mut bytes| loader.next(&mut bytes));
    let values = values.collect::<Result<_, _>>().map_err(does_not_load)?;
    loader.finish(operator, droppable).map(|()| values)
}

/// Decodes a value that this job has just encoded.
pub fn load<T: Data>(bytes: &[u8]) -> Fallible<T> {
    chainring_codec::from_slice(bytes).map_err(does_not_load)
}

/// A restart would find the same bytes, so this ends the job.
#[cold]
pub(crate) fn does_not_load(why: impl std::fmt::Display) -> BoxError {
    Permanent::new(format!("its state does not load: {why}")).into()
}
