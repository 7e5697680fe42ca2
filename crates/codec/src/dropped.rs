//! Decodes stored values, and finds the stored fields that their type no longer reads.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::check::{Digest, Order, walk};
use crate::value::{Token, Tokens, decode_noting};
use crate::{Error, decode, to_vec};

/// The encoding of `[b"\xff", true]`. It is put in place of a field's value to test whether the
/// field is read, as no real value is likely to equal it.
const FOREIGN: &[u8] = &[0x92, 0xc4, 1, 0xff, 0xc3];

/// How often to retest a field that turned out to be read through an alias. Once is not enough: two
/// variants of a tagged enum can look the same while only one has the alias.
const TRIALS: usize = 64;

/// What became of a field whose values are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// The type has no field that could have taken its place.
    Removed,
    /// The type has, or may have, a field that the stored value lacks.
    MaybeRenamed,
}

/// Decodes values of one type, and gathers the fields that held a value and were not read.
#[derive(Debug, Default)]
pub struct DroppedFields {
    found: BTreeMap<String, Fate>,
    /// How often each field was found to be read after all, by [`StoredField::identity`].
    trials: HashMap<u64, usize>,
}

/// A field, or an entry of a map whose key is a string: their bytes are the same.
struct StoredField<'a> {
    name: &'a str,
    value: &'a [u8],
    /// A hash of the names that lead to it.
    path: u64,
    /// A hash of its name and the names of its sibling fields.
    identity: u64,
}

impl DroppedFields {
    /// As [`decode`].
    #[inline]
    pub fn decode<T: Serialize + DeserializeOwned>(
        &mut self,
        input: &mut &[u8],
    ) -> Result<T, Error> {
        let start = *input;
        let (value, notes) = decode_noting::<T>(input)?;
        if notes.has_ignored || notes.has_buffered {
            let may_have_gained = notes.has_buffered || notes.missing_fields > 0;
            let fate = if may_have_gained { Fate::MaybeRenamed } else { Fate::Removed };
            let digest_of = |mut bytes: &[u8]| {
                walk(&decode::<T>(&mut bytes)?, &mut Digest::new(Order::Ignored))
            };
            self.search(&start[..start.len() - input.len()], &to_vec(&value)?, fate, &digest_of)?;
        }
        Ok(value)
    }

    /// Adds what was found in other values.
    pub fn absorb(&mut self, other: Self) {
        for (name, fate) in other.found {
            self.found.entry(name).and_modify(|known| *known = fate.max(*known)).or_insert(fate);
        }
    }

    /// The names of the fields found so far, in order.
    pub fn found(&self) -> impl Iterator<Item = (&str, Fate)> {
        self.found.iter().map(|(name, fate)| (name.as_str(), *fate))
    }

    /// Finds the dropped fields by experiment, since under `flatten`, `tag` and `untagged` serde
    /// drops them without telling the decoder. A field is a suspect if encoding the decoded value
    /// does not write it again. It is dropped if replacing its stored value changes nothing.
    #[inline(never)]
    fn search(
        &mut self,
        stored: &[u8],
        rewritten: &[u8],
        fate: Fate,
        digest_of: &dyn Fn(&[u8]) -> Result<u64, Error>,
    ) -> Result<(), Error> {
        if stored == rewritten {
            return Ok(());
        }
        let mut surplus = HashMap::<u64, i64>::new();
        for (bytes, sign) in [(stored, 1), (rewritten, -1)] {
            each_field(bytes, 0, &mut |field| {
                *surplus.entry(field.path).or_default() += sign;
                Ok(true)
            })?;
        }
        let mut unchanged = None;
        each_field(stored, 0, &mut |field| {
            let holds_nothing = matches!(Tokens(field.value).read()?, Token::Nil(0));
            if surplus[&field.path] <= 0 || holds_nothing {
                return Ok(true);
            }
            if self.found.get(field.name).is_some_and(|known| *known >= fate) {
                return Ok(false);
            }
            let trials = self.trials.entry(field.identity).or_default();
            if *trials == TRIALS {
                return Ok(true);
            }
            let at = field.value.as_ptr().addr() - stored.as_ptr().addr();
            let altered = [&stored[..at], FOREIGN, &stored[at + field.value.len()..]].concat();
            let is_read =
                digest_of(&altered) != *unchanged.get_or_insert_with(|| digest_of(stored));
            if is_read {
                *trials += 1;
            } else {
                self.found.insert(field.name.to_owned(), fate);
            }
            Ok(is_read)
        })
    }
}

/// Visits the fields in a value, and those inside each for which `visit` gives true.
fn each_field<'a>(
    value: &'a [u8],
    path: u64,
    visit: &mut dyn FnMut(&StoredField<'a>) -> Result<bool, Error>,
) -> Result<(), Error> {
    let hash = |seed, name: &str| xxh3_64_with_seed(name.as_bytes(), seed);
    let mut tokens = Tokens(value);
    match tokens.read()? {
        Token::Array(len) => (0..len).try_for_each(|_| each_field(tokens.value()?, path, visit)),
        Token::Map(_) => {
            let entries = Tokens(value).entries()?;
            let names = entries.iter().filter_map(|entry| entry.name);
            let siblings = names.fold(0u64, |sum, name| sum.wrapping_add(hash(0, name)));
            entries.iter().try_for_each(|entry| {
                let Some(name) = entry.name else { return each_field(entry.value, path, visit) };
                let (path, identity) = (hash(path, name), hash(siblings, name));
                let goes_in = visit(&StoredField { name, value: entry.value, path, identity })?;
                if goes_in { each_field(entry.value, path, visit) } else { Ok(()) }
            })
        }
        _ => Ok(()),
    }
}
