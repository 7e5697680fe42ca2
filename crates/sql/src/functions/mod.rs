//! Flink's operators and scalar functions.
//!
//! Binding a call checks its arguments, works out its type by Flink's rules, and gives a DataFusion
//! expression whose operands have been cast already. That is one of DataFusion's own where it means
//! the same, and else a [`Kernel`].

mod arithmetic;
mod call;
mod cast;
mod coercion;
mod collections;
mod comparison;
mod conditional;
mod date_pattern;
mod eager_case;
mod encoding;
mod json;
mod json_path;
mod kernel;
mod math;
mod printf;
mod program;
mod regexp;
mod strings;
mod temporal;
mod temporal_text;

pub use call::{Call, Context, Overflow, Typed};
pub use cast::{Cast, Converter, assignable, converter};
pub use coercion::common_type;
pub use collections::FIELD;
pub use conditional::case;
pub use json::is_json_constructor;
pub use kernel::Kernel;
pub use math::mean_type;
pub use program::{Program, constant, filter_mask};
pub use temporal::{CURRENT_WATERMARK, PROCTIME};

use crate::Result;

/// A built-in function.
pub struct Function {
    /// Its name and parameters, as the reference shows them and as [`Call::check`] enforces them.
    /// One that starts with `$` or a symbol has a syntax of its own.
    pub usage: &'static str,
    bind: fn(Call<'_>) -> Result<Typed>,
}

const fn function(usage: &'static str, bind: fn(Call<'_>) -> Result<Typed>) -> Function {
    Function { usage, bind }
}

impl Function {
    pub fn name(&self) -> &'static str {
        self.usage.split_once('(').map_or(self.usage, |(name, _)| name)
    }

    pub fn bind(&self, call: Call<'_>) -> Result<Typed> {
        (self.bind)(call.check(self.usage)?)
    }
}

/// All of them, under the headings of the reference.
pub const LIBRARY: &[(&str, &[&[Function]])] = &[
    ("Comparison and conditions", &[comparison::FUNCTIONS, conditional::FUNCTIONS]),
    ("Numbers", &[arithmetic::FUNCTIONS, math::FUNCTIONS]),
    ("Text", &[strings::FUNCTIONS, regexp::FUNCTIONS, encoding::FUNCTIONS]),
    ("Time", &[temporal::FUNCTIONS, temporal_text::FUNCTIONS]),
    ("Collections", &[collections::FUNCTIONS]),
    ("JSON", &[json::FUNCTIONS]),
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    LIBRARY.iter().flat_map(|(_, groups)| groups.iter().copied().flatten())
}

/// Case does not matter.
pub fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name().eq_ignore_ascii_case(name))
}
