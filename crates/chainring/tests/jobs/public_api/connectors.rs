//! Files, standard streams and the generator.

use std::fmt::{Debug, Display};
use std::path::Path;
use std::time::Duration;

use chainring::Data;
use chainring::io::{
    Csv, DateOrder, DecimalMark, EpochUnit, Generator, JsonLines, Rate, TextLines, from_json,
};
use chainring::sink::Sink;
use chainring::source::Source;

use super::{Shared, Value, any, have, is};

fn files<T: Data, D: Display>(
    path: impl AsRef<Path> + Copy,
    text: impl Into<String> + Copy,
    rate: impl Into<Rate> + Copy,
    long: Duration,
) {
    macro_rules! formats {
        ($($type:ty),*) => {$(
            have!([Debug]: $type);
            is::<[$type; 2]>([<$type>::new(path), <$type>::from_paths([path])]);
            is::<$type>(<$type>::stdin().follow(long).rate(rate).max_record_size(1usize));
            is::<$type>(<$type>::stdin().encoding(text));
            is::<$type>(<$type>::stdout().roll_size(1u64).roll_after(long).folders_by_time(text));
        )*};
    }
    formats!(Csv<T>, JsonLines<T>, TextLines);
    have!(<T> [Source<Record = T> + Sink<T>]: Csv<T>, JsonLines<T>);
    have!(<D> [Source<Record = String> + Sink<D>]: TextLines);

    let (order, unit, mark) = any::<(DateOrder, EpochUnit, DecimalMark)>();
    is::<Csv<T>>(any::<Csv<T>>().select([text]).date_order(order).epoch_unit(unit));
    is::<Csv<T>>(any::<Csv<T>>().delimiter(';').without_header().keep_spaces().decimal_mark(mark));
    is::<JsonLines<T>>(any::<JsonLines<T>>().select([text]).date_order(order).epoch_unit(unit));
    is::<JsonLines<T>>(any::<JsonLines<T>>().split_size(1u64));
    is::<chainring::Fallible<T>>(from_json("{}"));
    is::<TextLines>(any::<TextLines>().split_size(1u64));
}

fn options() {
    use EpochUnit::{Micros, Millis, Nanos, Seconds};
    have!([Value + Copy + Data]: DateOrder, DecimalMark);
    have!([Value + Copy + Default]: EpochUnit);
    is::<[DateOrder; 2]>([DateOrder::DayFirst, DateOrder::MonthFirst]);
    is::<[DecimalMark; 2]>([DecimalMark::Point, DecimalMark::Comma]);
    is::<[EpochUnit; 4]>([Seconds, Millis, Micros, Nanos]);
    have!([Shared]: Rate);
    is::<[Rate; 3]>([Rate::per_second(1f64), 0.5.into(), 1000.into()]);
}

fn quoting<T>() {
    use chainring::io::Quoting;
    have!([Value + Copy]: Quoting);
    is::<[Quoting; 3]>([Quoting::Rfc, Quoting::Backslash, Quoting::None]);
    is::<Csv<T>>(any::<Csv<T>>().quoting(any::<Quoting>()));
}

fn generator<T: Data, F: Fn(u64) -> T + Send + Sync + 'static>() {
    have!(<T> [Debug + Source<Record = T>]: Generator<F>);
    is::<Generator<F>>(Generator::new(1u64, any::<F>()));
    is::<Generator<F>>(Generator::endless(any::<F>()).rate(1f64));
}
