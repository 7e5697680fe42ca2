//! What becomes of the input that the shell finds to be late.

use chainring_chain::{Data, Either, Result};

use crate::{Context, SideOutput};

/// What became of late input.
pub enum Fate {
    /// It went to a side output.
    SetAside,
    /// It is lost, and stood for so many records.
    Dropped(u64),
}

/// Where late input of type `In` goes.
pub trait LateOutput<In>: 'static {
    /// Gives `each` the records that input behind the watermark stands for, with their own times.
    #[inline]
    fn unpack(input: In, time: i64, mut each: impl FnMut(In, i64) -> Result) -> Result {
        each(input, time)
    }

    /// Emits it to its side output, if anything reads that.
    fn set_aside<Out: Data>(&self, input: In, context: &mut Context<'_, Out>) -> Fate;
}

/// For an operator to which nothing is late.
impl<In> LateOutput<In> for () {
    fn set_aside<Out: Data>(&self, _: In, _: &mut Context<'_, Out>) -> Fate {
        Fate::Dropped(1)
    }
}

impl<T: Data> LateOutput<T> for Option<SideOutput<T>> {
    fn set_aside<Out: Data>(&self, record: T, context: &mut Context<'_, Out>) -> Fate {
        match self.filter(|side| context.outputs.sides.is_read(side.name())) {
            Some(side) => {
                context.emit_to(side, record);
                Fate::SetAside
            }
            None => Fate::Dropped(1),
        }
    }
}

/// One for each of two inputs.
impl<A, B, L: LateOutput<A>, R: LateOutput<B>> LateOutput<Either<A, B>> for (L, R) {
    fn set_aside<Out: Data>(&self, record: Either<A, B>, context: &mut Context<'_, Out>) -> Fate {
        match record {
            Either::Left(left) => self.0.set_aside(left, context),
            Either::Right(right) => self.1.set_aside(right, context),
        }
    }
}
