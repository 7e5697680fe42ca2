//! The checks of a soak, printed as they are made.

use std::fmt::Display;

use chainring::Fallible;

#[derive(Default)]
pub struct Verdict {
    failures: u32,
}

impl Verdict {
    pub fn check(&mut self, holds: bool, finding: impl Display) {
        println!("{:<8}{finding}", if holds { "ok" } else { "FAILED" });
        self.failures += u32::from(!holds);
    }

    pub fn end(self) -> Fallible {
        match self.failures {
            0 => Ok(()),
            failures => Err(format!("{failures} of the soak's checks failed").into()),
        }
    }
}
