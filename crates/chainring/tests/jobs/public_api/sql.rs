//! The module `sql`.

use std::fmt::Debug;

use chainring::aggregate::Aggregate;
use chainring::sql::{Function, RowKind, Sql, SqlValue};
use chainring::time::Timestamp;
use chainring::{Data, DataStream, Env, Result};

use super::{Value, any, have, is};

fn tables<T: Data>(env: &Env, sql: &mut Sql) {
    is::<Sql>(env.sql());
    is::<Result>(sql.execute(""));
    is::<Result>(sql.table("", any::<DataStream<T>>()));
    is::<Result>(sql.table_with_time("", any::<DataStream<T>>(), ""));
    is::<Result<DataStream<T>>>(sql.query(""));
    is::<Result<DataStream<(RowKind, T)>>>(sql.changelog(""));
    have!([Debug]: Sql);
}

fn kinds(kind: RowKind) {
    let (RowKind::Insert | RowKind::UpdateBefore | RowKind::UpdateAfter | RowKind::Delete) = kind;
    is::<(bool, &'static str)>((kind.adds(), kind.as_str()));
    have!([Value + Copy + Data]: RowKind);
}

fn functions<Args: SqlValue, R: SqlValue>(
    sql: &mut Sql,
    scalar: impl Function<Args, R>,
    aggregate: impl Aggregate<Args, Out = R>,
) {
    is::<&mut Sql>(sql.scalar_function("", scalar));
    is::<&mut Sql>(
        sql.table_function("", |_: i8, _: i16, _: i32, _: i64, _: bool| any::<Option<R>>()),
    );
    is::<&mut Sql>(sql.aggregate_function("", aggregate));
    have!([SqlValue]: f32, f64, String, Timestamp, Vec<R>, Option<R>, (R,), (R, R, R, R, R));
}
