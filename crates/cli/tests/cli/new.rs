//! `new`. `.ci/steps/70-install` builds and runs what it makes, and
//! `65-deploy` checks the files of `--deploy`.

use std::fs;

use crate::run::{command, fails, succeeds};

#[test]
fn a_job_takes_its_folders_name_and_the_library_that_was_asked_for() {
    let parent = tempfile::tempdir().unwrap();
    let manifest = |name: &str, flags: &[&str]| {
        let job = parent.path().join(name);
        succeeds(&[&["new", job.to_str().unwrap()], flags].concat());
        assert!(fs::read_to_string(job.join("src/main.rs")).unwrap().contains("fn main"));
        assert!(!job.join("Dockerfile").exists() && !job.join("deploy").exists());
        fs::read_to_string(job.join("Cargo.toml")).unwrap()
    };

    let from_git = manifest("jobs/my-job", &["--git", r#"file:///a "b"/{name}"#]);
    assert!(from_git.contains(r#"name = "my-job""#), "{from_git}");
    assert!(from_git.contains(r#"chainring = { git = "file:///a \"b\"/{name}" }"#), "{from_git}");

    fs::create_dir(parent.path().join("empty")).unwrap();
    let from_checkout = manifest("empty", &[]);
    assert!(from_checkout.contains("chainring = { path = "), "{from_checkout}");
}

#[test]
fn a_deployed_job_has_s3_and_a_name_that_kubernetes_takes() {
    let parent = tempfile::tempdir().unwrap();
    let long = "a".repeat(62);
    for (name, in_kubernetes) in [("Fraud_Check_", "fraud-check"), (&format!("{long}_b"), &long)] {
        let job = parent.path().join(name);
        succeeds(&["new", job.to_str().unwrap(), "--deploy", "--git", "https://example.org/c"]);
        let read = |file: &str| fs::read_to_string(job.join(file)).unwrap();

        let dependency = r#"chainring = { git = "https://example.org/c", features = ["s3"] }"#;
        assert!(read("Cargo.toml").contains(dependency));
        assert!(read(".dockerignore").contains("/target"));
        assert!(read("deploy/kubernetes.yaml").contains(&format!("  name: \"{in_kubernetes}\"\n")));
        for file in ["Dockerfile", &format!("deploy/{name}.service"), "deploy/kubernetes.yaml"] {
            let text = read(file);
            assert!(text.contains(&format!("/usr/local/bin/{name}")), "{text}");
            let mut after_braces = text.split('{').skip(1);
            assert!(after_braces.all(|it| it.starts_with(' ')), "a placeholder is left: {text}");
        }
    }
}

#[test]
fn a_library_that_docker_cannot_reach_gets_a_warning() {
    let warnings = |flags: &[&str]| {
        let parent = tempfile::tempdir().unwrap();
        let mut new = command(&[&["new", "job", "--deploy"], flags].concat());
        let said = String::from_utf8(new.current_dir(&parent).output().unwrap().stderr).unwrap();
        let dockerfile = fs::read_to_string(parent.path().join("job/Dockerfile")).unwrap();
        [said, dockerfile].map(|text| text.contains("`docker build` cannot see"))
    };
    assert_eq!(warnings(&[]), [true; 2]);
    assert_eq!(warnings(&["--git", "file:///chainring"]), [true; 2]);
    assert_eq!(warnings(&["--git", "https://example.org/c"]), [false; 2]);
}

#[test]
fn a_refused_job_leaves_the_disk_as_it_was() {
    let parent = tempfile::tempdir().unwrap();
    let path = |name: &str| parent.path().join(name).to_str().unwrap().to_owned();
    fs::create_dir(path("mine")).unwrap();
    fs::write(path("mine/Cargo.toml"), "precious").unwrap();

    fails(&["new", &path("mine")], "exists already");
    fails(&["new", &path("mine/Cargo.toml/job")], "cannot make");
    fails(&["new", &path("my job")], "only letters, digits");
    fails(&["new", &path("1st")], "start with a letter");
    fails(&["new", &path("chainring")], "its build uses that name");
    fails(&["new", &path("job"), "--git", "../chainring"], "file://");
    assert_eq!(fs::read_to_string(path("mine/Cargo.toml")).unwrap(), "precious");
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
}
