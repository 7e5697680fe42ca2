//! Changes, folders and compression, and what the features `parquet` and `avro` add.

use std::fmt::Debug;
use std::time::Duration;

use chainring::Data;
use chainring::io::{
    Change, Compression, Csv, DebeziumColumns, DebeziumJson, EpochUnit, JsonLines, TextLines,
};
use chainring::sink::Sink;
use chainring::source::Source;

use super::{Shared, Value, any, have, is};

macro_rules! with_fields {
    ($text:ident: $($type:ty),*) => {$(
        have!([Debug]: $type);
        let it = <$type>::from_paths(["a"]).follow(any::<Duration>()).rate(1).without_folder_fields();
        let it = it.roll_size(1u64).roll_after(any::<Duration>()).compression(any::<Compression>());
        is::<[$type; 2]>([<$type>::new("a"), it.folders_by_time($text).folders_by_fields([$text]).success_marker()]);
    )*};
}

fn text<T: Data>(text: impl Into<String> + Copy) {
    have!([Value + Copy]: Compression);
    is::<[Compression; 4]>([
        Compression::None,
        Compression::Gzip,
        Compression::Zstd,
        Compression::Snappy,
    ]);
    with_fields!(text: Csv<T>, JsonLines<T>);
    is::<(Csv<T>, JsonLines<T>)>((
        any::<Csv<T>>().time_zone("UTC"),
        any::<JsonLines<T>>().time_zone("UTC"),
    ));
    is::<TextLines>(any::<TextLines>().compression(any::<Compression>()).success_marker());
}

fn changes<T: Data, K: Data>(text: impl Into<String> + Copy, unit: EpochUnit) {
    have!([Data]: Change<T>, Change<T, K>);
    let change = match any::<Change<T, K>>() {
        Change::Insert(after) | Change::Update { before: None, after } => Change::Insert(after),
        Change::Delete(before) | Change::Update { before: Some(before), .. } => {
            Change::Delete(before)
        }
    };
    is::<(Option<&K>, Option<&T>)>((change.before(), change.after()));
    is::<Vec<Change<T, K>>>(change.split_if(|_: &K, _: &T| true).collect());

    have!([Shared + Default]: DebeziumColumns);
    let columns = DebeziumColumns::new().decimal(text, 2u16).date(text).bytes(text).json(text);
    have!(<T, K> [Debug + Source<Record = Change<T, K>> + Sink<Change<T, K>>]: DebeziumJson<T, K>);
    is::<DebeziumJson<T>>(
        DebeziumJson::stdin()
            .time_zone("UTC")
            .columns(columns.timestamp(text, unit).time(text, unit))
            .epoch_unit(unit),
    );
}

#[cfg(feature = "parquet")]
fn parquet<T: Data>(text: impl Into<String> + Copy, unit: EpochUnit) {
    use chainring::io::{ArrowBatch, Parquet, ParquetBatches, arrow_array, arrow_schema};
    with_fields!(text: Parquet<T>, ParquetBatches);
    have!(<T> [Source<Record = T> + Sink<T>]: Parquet<T>);
    have!([Source<Record = ArrowBatch> + Sink<ArrowBatch>]: ParquetBatches);
    let it = any::<Parquet<T>>().decimal(text, 9u8, 2u8).time_unit(text, unit).epoch_unit(unit);
    is::<Parquet<T>>(
        it.time_zone("UTC").max_block_size(1u64).schema(any::<arrow_schema::Schema>()),
    );
    is::<ParquetBatches>(
        any::<ParquetBatches>().max_block_size(1u64).schema(any::<arrow_schema::SchemaRef>()),
    );
    have!([Data + Debug + PartialEq]: ArrowBatch);
    is::<usize>(ArrowBatch(any::<arrow_array::RecordBatch>()).num_rows());
}

#[cfg(feature = "avro")]
fn avro<T: Data>(text: impl Into<String> + Copy, unit: EpochUnit) {
    use chainring::io::Avro;
    with_fields!(text: Avro<T>);
    have!(<T> [Source<Record = T> + Sink<T>]: Avro<T>);
    let it = any::<Avro<T>>().decimal(text, 9u8, 2u8).time_unit(text, unit).epoch_unit(unit);
    is::<Avro<T>>(it.time_zone("UTC").max_block_size(1u64).split_size(1u64).schema(text));
}
