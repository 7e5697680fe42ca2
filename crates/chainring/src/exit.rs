//! How a program tells its supervisor whether to start it again.

use std::process::ExitCode;

use chainring_chain::{Permanence, notice};

use crate::{BoxError, Error};

const TRANSIENT_FAILURE: u8 = 1;
pub(crate) const PERMANENT_FAILURE: u8 = 2;

/// Logs the error, if there is one, and gives the code for `main` to return.
///
/// | Code | The job | A supervisor should |
/// |---|---|---|
/// | 0 | Has finished, or was stopped or cancelled | Leave it |
/// | 1 | Has failed, and a restart may cure that | Start it again, after a pause |
/// | 2 | Has failed, and a restart [would not help](Error::is_permanent) | Leave it, and call someone |
///
/// A `main` that returns the error itself exits with 1 for both failures.
///
/// ```no_run
/// # use chainring::prelude::*;
/// fn main() -> std::process::ExitCode {
///     chainring::exit_code(run())
/// }
///
/// fn run() -> Fallible {
///     let env = Env::from_args()?;
///     env.source(Generator::endless(|n| n)).print();
///     env.execute("numbers")?;
///     Ok(())
/// }
/// ```
pub fn exit_code<T>(result: Result<T, impl Into<BoxError>>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let error: BoxError = error.into();
    let causes =
        || std::iter::successors(Some(&*error as &dyn std::error::Error), |it| it.source());
    let is_permanent = match causes().find_map(|it| it.downcast_ref::<Error>()) {
        Some(ours) => ours.is_permanent(),
        None => Permanence::of(&*error) == Permanence::Permanent,
    };
    // Many errors repeat their source in their own text.
    let message = causes().skip(1).fold(error.to_string(), |text, cause| {
        if text.contains(&cause.to_string()) { text } else { format!("{text}: {cause}") }
    });
    notice::fatal(message);
    if is_permanent { PERMANENT_FAILURE } else { TRANSIENT_FAILURE }.into()
}
