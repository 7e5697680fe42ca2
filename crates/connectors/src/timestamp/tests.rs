use super::*;

const MIDNIGHT: i64 = 1_553_299_200_000;
const EVENING: i64 = MIDNIGHT + (20 * 3600 + 21 * 60 + 9) * 1000;

#[test]
fn reads_the_usual_spellings() {
    for (text, millis) in [
        ("2019-03-23T20:21:09Z", EVENING),
        ("2019-03-23t20:21:09.5z", EVENING + 500),
        ("2019-03-23 20:21:09,123456789", EVENING + 123),
        (" 2019-03-23 20:21:09 ", EVENING),
        ("2019-03-23 20:21:09 UTC", EVENING),
        ("2019-03-23 21:21:09+01", EVENING),
        ("2019-03-23T14:51:09-05:30", EVENING),
        ("2019-03-23T21:21:09+01:00[Europe/Paris]", EVENING),
        ("2019-03-23 22:21:09.25 +0200 CEST", EVENING + 250),
        ("2019-03-23 17:21:09 -0300 -03", EVENING),
        ("2019-03-23 20:21:09 +0000 UTC m=+0.000012", EVENING),
        ("2019-03-23 21:21:09 +01:00 Europe/Paris", EVENING),
        ("2019-03-23 21:21:09 CET +0100", EVENING),
        ("2019-03-23 20:21:09 GMT (Coordinated Universal Time)", EVENING),
        ("Sat Mar 23 21:21:09 +0100 2019", EVENING),
        ("2019-03-23 20:21", EVENING - 9000),
        ("20190323T202109Z", EVENING),
        ("20190323T202109", EVENING),
        ("2019/3/23", MIDNIGHT),
        ("23.03.2019 20:21:09", EVENING),
        ("3/23/19 8:21:09\u{202f}PM", EVENING),
        ("3/23/2019 12:00 am", MIDNIGHT),
        ("23-Mar-19", MIDNIGHT),
        ("March 23rd, 2019 at 8:21:09 p.m.", EVENING),
        ("Sat, 23 Mar 2019 20:21:09 GMT", EVENING),
        ("Sat Mar 23 20:21:09 UTC 2019", EVENING),
        ("Sat Mar 23 2019 21:21:09 GMT+0100 (Central European Time)", EVENING),
        ("23/Mar/2019:13:21:09 -0700", EVENING),
        ("1553372469000", EVENING),
        ("1.553372469e12", EVENING),
        ("-1", -1),
        ("1969-12-31 23:59:59.999", -1),
    ] {
        assert_eq!(text.parse(), Ok(Timestamp(millis)), "{text}");
    }
}

#[test]
fn says_why_a_text_is_no_time() {
    for (text, flaw) in [
        ("", ParseError::Unknown),
        ("soon", ParseError::Unknown),
        ("20:21:09", ParseError::Unknown),
        ("2019-03", ParseError::Unknown),
        ("2019-03-23 20", ParseError::Unknown),
        ("2019-03-23 é", ParseError::Unknown),
        ("2019-02-29", ParseError::OutOfRange),
        ("2019-03-23 25:00", ParseError::OutOfRange),
        ("2019-03-23 13:00 PM", ParseError::OutOfRange),
        ("NaN", ParseError::OutOfRange),
        ("2019-03-23 20:21:09 EST", ParseError::Zone),
        ("2019-03-23T20:21:09[Europe/Paris]", ParseError::Zone),
        ("43547.848", ParseError::Fraction),
        ("1.55337E+12", ParseError::Rounded),
        ("03/04/2019", ParseError::Ambiguous),
        ("23/03/19", ParseError::Ambiguous),
    ] {
        assert_eq!(text.parse::<Timestamp>(), Err(flaw.of(text)));
    }
}

#[test]
fn every_value_survives_text_and_binary_formats() {
    let mut random = fastrand::Rng::with_seed(1);
    let edges = [i64::MIN, i64::MAX, 0, -1, -62_167_219_200_000, -62_167_219_200_001];
    let spread = (0..5000).map(|_| random.i64(..) >> random.u32(..64));
    for time in spread.chain(edges).map(Timestamp) {
        assert_eq!(time.to_string().parse(), Ok(time));
        let json = serde_json::to_string(&time).unwrap();
        assert_eq!(serde_json::from_str::<Timestamp>(&json).unwrap(), time);
        let binary = rmp_serde::to_vec(&time).unwrap();
        assert_eq!(rmp_serde::from_slice::<Timestamp>(&binary).unwrap(), time);
    }
}
