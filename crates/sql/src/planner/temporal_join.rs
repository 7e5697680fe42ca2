//! Joins with a table at a time: versioned tables and lookups.

use chainring_operators::keyed::Clock;
use datafusion_expr::utils::split_conjunction;

use super::graph::{Stateful, Stateless};
use super::join::Sides;
use super::stream::{ColumnInfo, Stream, UpsertKey, at, digest, meaning_of, schema_of};
use super::{Planner, position};
use crate::Result;
use crate::catalog::Table;
use crate::connectors;
use crate::functions::Program;
use crate::logical::{JoinClause, Node};
use crate::operators::join::{Join, JoinKind, LookupJoin, PairCondition, TemporalJoin};

fn kind_of(clause: &JoinClause) -> JoinKind {
    if clause.is_outer { JoinKind::Left } else { JoinKind::Inner }
}

fn schema(node: &Node) -> &datafusion_common::DFSchema {
    datafusion_expr::UserDefinedLogicalNodeCore::schema(node)
}

impl Planner<'_> {
    pub(super) fn temporal_join(
        &mut self,
        node: &Node,
        time: &str,
        clause: &JoinClause,
    ) -> Result<Stream> {
        let (left, time) = (self.plan(&node.inputs[0])?, position(&node.inputs[0], time));
        left.clock_of(time, "FOR SYSTEM_TIME AS OF")?;
        let outer = std::mem::replace(&mut self.requests.versions, true);
        let right = self.plan(&node.inputs[1])?;
        self.requests.versions = outer;
        let version = right.columns.iter().position(|column| column.clock == Some(Clock::Event));
        let (Some(version), Some(UpsertKey { columns: key, .. })) = (version, &right.key) else {
            let error = node.place.error("a versioned table needs a PRIMARY KEY and a WATERMARK");
            return Err(error.help("or join a view that keeps each key's latest row, by ROW_NUMBER and a time attribute"));
        };
        let pairs = clause
            .keys
            .iter()
            .map(|(a, b)| [position(&node.inputs[0], a), position(&node.inputs[1], b)]);
        let (keys, others): (Vec<_>, Vec<_>) = pairs.partition(|[_, column]| key.contains(column));
        if keys.len() < key.len() {
            return Err(node.place.error(format_args!(
                "the join must equate the whole primary key: {}",
                right.labels(key)
            )));
        }
        let conditions = clause
            .condition
            .iter()
            .flat_map(split_conjunction)
            .map(|it| self.positional(it, schema(node)));
        let others = others.iter().map(|[a, b]| Ok(at(*a).eq(at(left.columns.len() + b))));
        let (conditions, updates) =
            (conditions.chain(others).collect::<Result<_>>()?, left.updates);
        let sides = Sides {
            kind: kind_of(clause),
            keys: keys.into_iter().map(|pair| (pair.map(at), true)).collect(),
            times: Some([time, version]),
            conditions,
            streams: [left, right],
        };
        let (operator, join, finish) = sides.arrange("TemporalJoin", &node.place, |side, it| {
            if side == 0 { it.clone() } else { it.untimed() }
        })?;
        let logic = TemporalJoin { join, time: operator.keys };
        let stream =
            self.add_stateful(Stateful { updates, clock: Some(Clock::Event), ..operator }, logic)?;
        Ok(Stream { unrepeatable: updates.then(|| node.place.clone()), ..finish.apply(stream) })
    }

    pub(super) fn lookup_join(
        &mut self,
        node: &Node,
        table: &Table,
        clause: &JoinClause,
    ) -> Result<Stream> {
        let (input, physical) = (self.plan(&node.inputs[0])?, table.physical());
        let keys = clause
            .keys
            .iter()
            .filter_map(|(_, name)| node.added.iter().position(|field| field.name == *name));
        let (keys, width) =
            (Vec::from_iter(keys.map(|index| physical[index])), input.columns.len());
        let lookup =
            connectors::of(table)?.lookup(table, &keys).map_err(|error| error.at(&table.place))?;
        let unrepeatable = input.updates.then(|| node.place.clone());
        let added = Vec::from_iter(
            node.added
                .iter()
                .map(|it| ColumnInfo { unrepeatable: unrepeatable.clone(), ..ColumnInfo::of(it) }),
        );

        let mut condition =
            clause.condition.as_ref().map(|it| self.positional(it, schema(node))).transpose()?;
        let filter = condition.take_if(|_| !clause.is_outer);
        let types = [input.types(), added.iter().map(|column| column.ty.clone()).collect()];
        let program = condition
            .as_ref()
            .map(|it| Program::compile([it], &schema_of(types.concat())))
            .transpose()?;
        let join = Join {
            kind: kind_of(clause),
            strict_keys: (0..keys.len()).collect(),
            payloads: [keys.len()..keys.len() + width, 0..added.len()],
            condition: program.map(|program| PairCondition { program, types }),
        };
        self.graph.note_reading(table, self.settings)?;
        let named = added.iter().map(|it| ColumnInfo { meaning: digest(&it.label), ..it.clone() });
        let tested = condition
            .map(|it| meaning_of(&it, &Vec::from_iter(input.columns.iter().cloned().chain(named))));
        let fields = Vec::from_iter(
            table.fields(&physical).iter().map(|it| format!("{} {}", it.name, it.ty)),
        );
        let by = Vec::from_iter(table.fields(&keys).into_iter().map(|field| field.name)).join(", ");
        let operator = Stateless {
            kind: "LookupJoin",
            place: node.place.clone(),
            sql: format!(
                "{}JOIN {} BY {by}",
                if clause.is_outer { "LEFT " } else { "" },
                table.name
            ),
            meaning: digest(format!(
                "{} {} {keys:?} {} {tested:x?}",
                table.identity,
                fields.join(", "),
                clause.is_outer
            )),
        };
        let finds_one = !table.primary_key.is_empty()
            && table.primary_key.iter().all(|column| keys.contains(column));
        let key = input
            .key
            .clone()
            .filter(|_| finds_one)
            .map(|key| UpsertKey { is_paired: key.is_paired && clause.is_outer, ..key });
        let columns = Vec::from_iter(
            clause.keys.iter().map(|(name, _)| position(&node.inputs[0], name)).chain(0..width),
        );
        let stream = self.correlate(
            operator,
            (input.select(&columns), keys.len()),
            added,
            key,
            move |setup| {
                Ok(LookupJoin::new(
                    join.clone(),
                    (lookup.open)(&setup.subtask)?,
                    lookup.cache,
                    setup.host.clone(),
                ))
            },
        )?;
        Ok(filter.into_iter().fold(
            Stream { unrepeatable: unrepeatable.or(stream.unrepeatable.clone()), ..stream },
            Stream::filter,
        ))
    }
}
