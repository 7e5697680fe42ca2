use std::time::Duration;

use chainring_plan::{Origin, RestartStrategy, Settings, keys, parse_duration};
use insta::assert_snapshot;

use crate::support::*;

#[test]
fn the_stronger_origin_wins_in_either_order() {
    let layers = [Origin::Code(CALLED), Origin::File("c.yaml".into()), FLAG, Origin::Replan];
    for pair in layers.windows(2) {
        for order in [[0, 1], [1, 0]] {
            let mut settings = Settings::default();
            for layer in order {
                settings
                    .set("pipeline.name", ["weak", "strong"][layer], pair[layer].clone())
                    .unwrap();
            }
            assert_eq!(settings.get(&keys::PIPELINE_NAME).unwrap(), "strong");
            assert_eq!(settings.origin(&keys::PIPELINE_NAME), &pair[1]);
        }
    }
    assert_eq!(
        flags(&["parallelism.default=2", "parallelism.default=3"]).get(&keys::PARALLELISM),
        3
    );
}

#[test]
fn a_deprecated_name_loses_only_within_its_layer() {
    let mut settings =
        flags(&["pipeline.operator-chaining.enabled=true", "pipeline.operator-chaining=false"]);
    assert!(settings.get(&keys::CHAINING));
    settings.define("pipeline.operator-chaining=FALSE", Origin::Replan).unwrap();
    assert!(!settings.get(&keys::CHAINING));
}

#[test]
fn every_default_is_valid_and_in_the_manual() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    for setting in Settings::default().effective() {
        Settings::default().set(&setting.key, &setting.value, FLAG).unwrap();
        let default = if setting.value.is_empty() { "unset" } else { &setting.value };
        let row = format!("| `{}` | {default} |", setting.key);
        assert!(manual.contains(&row), "docs/settings.md lacks {row}");
    }
}

#[test]
fn durations() {
    let cases = [
        ("100", 100),
        ("100 ms", 100),
        (" 2S ", 2_000),
        ("3 secs", 3_000),
        ("5 min", 300_000),
        ("5m", 300_000),
        ("1.5h", 5_400_000),
        ("1h 30m", 5_400_000),
        ("1d", 86_400_000),
        ("2 Days", 172_800_000),
        ("2000 µs", 2),
        ("1000000 nanos", 1),
        ("PT0.1S", 100),
        ("P1DT1S", 86_401_000),
    ];
    for (text, millis) in cases {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
    }
    for text in ["", "-5", "-5s", "1.5", "1 month", "soon", "5 s ago", "99999999999999999999d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn buffer_timeout_in_all_its_spellings() {
    let millis = |definition| flags(&[definition]).buffer_timeout().map(|t| t.as_millis());
    assert_eq!(millis("pipeline.object-reuse=true"), Some(100));
    assert_eq!(millis("execution.buffer-timeout=5"), Some(5));
    assert_eq!(millis("execution.buffer-timeout.interval=0"), Some(0));
    assert_eq!(millis("execution.buffer-timeout=-1"), None);
    assert_eq!(millis("execution.buffer-timeout.interval=-1 ms"), None);
    assert_eq!(millis("execution.buffer-timeout.enabled=false"), None);
}

#[test]
fn mistakes_on_the_command_line_are_errors() {
    let mistakes = [
        "parallelism.defualt=2",
        "parallelism=2",
        "taskmanager.numberoftaskslots=2",
        "execution.checkpointing.mdoe=EXACTLY_ONCE",
        "chainring.batchsize=2",
        "chainring.operator.a.b.paralelism=2",
        "chainring.operators.a.parallelism=2",
        "chainring.operator.a.uid=x",
        "no.such\u{1b}thing=1",
        "parallelism.default",
        "parallelism.default=0",
        "chainring.batch-size=65537",
        "chainring.operator.a.chaining=off",
        "execution.checkpointing.interval=often",
        "restart-strategy.exponential-delay.jitter-factor=NaN",
    ];
    let errors = mistakes.map(|mistake| Settings::default().define(mistake, FLAG).unwrap_err());
    assert_snapshot!(lines(errors), @r"
    unknown setting `parallelism.defualt` (-D); did you mean `parallelism.default`?
    unknown setting `parallelism` (-D); did you mean `parallelism.default`?
    unknown setting `taskmanager.numberoftaskslots` (-D); did you mean `taskmanager.numberOfTaskSlots`?
    unknown setting `execution.checkpointing.mdoe` (-D); did you mean `execution.checkpointing.mode`?
    unknown setting `chainring.batchsize` (-D); did you mean `chainring.batch-size`?
    unknown setting `chainring.operator.a.b.paralelism` (-D); did you mean `chainring.operator.a.b.parallelism`?
    unknown setting `chainring.operators.a.parallelism` (-D); did you mean `chainring.operator.a.parallelism`?
    unknown setting `chainring.operator.a.uid` (-D); expected chainring.operator.NAME. and one of parallelism, chaining, slot-sharing-group
    unknown setting `no.such\u{1b}thing` (-D)
    `parallelism.default` (-D) has no value; write key=value
    parallelism.default is `0` (-D); expected a whole number from 1 to 32768
    chainring.batch-size is `65537` (-D); expected a whole number from 1 to 65536
    chainring.operator.a.chaining is `off` (-D); expected default, start-new-chain, disabled or join
    execution.checkpointing.interval is `often` (-D); expected a duration such as 100ms, 30s, 5 min, 1h, 1d or PT5S, or -1 for none
    restart-strategy.exponential-delay.jitter-factor is `NaN` (-D); expected a number from 0 to 1
    ");
}

#[test]
fn elsewhere_only_our_own_keys_must_be_right() {
    let mut settings = flags(&["state.backend.type=rocksdb", "restart-strategy=failure-rate"]);
    settings.load("parallelism.defualt: 2\nmy.plugin.size: 3", "c.yaml").unwrap();
    settings.set("made.up", "1", Origin::Code(CALLED)).unwrap();
    assert_snapshot!(lines(settings.notices()), @"
    warning: unknown setting `made.up` (job.rs:2)
    warning: unknown setting `parallelism.defualt` (c.yaml); did you mean `parallelism.default`?
    note: these settings do not apply here: my.plugin.size, state.backend.type
    ");
    assert_eq!(settings.get(&keys::RESTART_STRATEGY), Some(RestartStrategy::FailureRate));
    assert!(settings.set("chainring.progres", "true", Origin::Code(CALLED)).is_err());
}

#[test]
fn secrets_are_hidden() {
    let settings = flags(&[
        "security.ssl.keystore-password=hunter2",
        "s3.secret.key=hunter2",
        "fs.azure.account.key.x.blob.core.windows.net=hunter2",
        "metrics.reporter.d.apikey=hunter2",
        "env.java.opts.all=-Ddb.password=hunter2",
        "execution.checkpointing.dir=s3://me:hunter2@bucket/path",
        "chainring.operator.tokenize.parallelism=7",
        "rest.address=localhost",
    ]);
    let listing = serde_json::to_string(&settings.effective()).unwrap();
    assert!(!format!("{listing} {settings:?}").contains("hunter2"));
    assert!(listing.contains(r#"tokenize.parallelism","value":"7","origin":"-D""#), "{listing}");
    assert!(listing.contains("localhost"));
}

#[test]
fn an_empty_value_undoes_replans() {
    let key = "chainring.operator.parse.parallelism";
    let mut settings = Settings::default();
    settings.set(keys::PARALLELISM.name, "3", Origin::Flag("-p")).unwrap();
    let before = settings.effective();
    for value in ["4", "5", "", ""] {
        settings.replan(keys::PARALLELISM.name, value).unwrap();
        settings.replan(key, value).unwrap();
        assert_eq!(settings.effective() == before, value.is_empty());
    }
    assert!(settings.replan("chainring.operator.parse.speed", "").is_err());
}
