//! How a program tells its supervisor whether to start it again.

use std::process::ExitCode;

use chainring_chain::{Permanence, describe, notice};

use crate::BoxError;

const TRANSIENT_FAILURE: u8 = 1;
pub(crate) const PERMANENT_FAILURE: u8 = 2;

/// Logs the error, if there is one, and gives the code for `main` to return.
///
/// | Code | The job | A supervisor should |
/// |---|---|---|
/// | 0 | Has finished, or was stopped or cancelled | Leave it |
/// | 1 | Has failed, and a restart may cure that | Start it again, after a pause |
/// | 2 | Has failed, and a restart [would not help](crate::Error::is_permanent) | Leave it, and call someone |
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
    notice::fatal(describe(&*error));
    match Permanence::of(&*error) {
        Permanence::Transient => TRANSIENT_FAILURE.into(),
        Permanence::Permanent => PERMANENT_FAILURE.into(),
    }
}
