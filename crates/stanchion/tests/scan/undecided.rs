//! Cases in which nothing was seen, which must not come out as a pass.

use stanchion_testkit::run;

use crate::cases::{case, check_ours, definition, oval, text};
use crate::support::{Scratch, json, stanchion};

#[test]
fn a_vulnerability_of_the_running_kernel_is_unknown_in_a_root() {
    let scratch = Scratch::new();
    let any_kernel =
        case("kernel", "uname", "").state(r#"<os_release operation="pattern match">.</os_release>"#);
    let feed = oval(&[any_kernel]).replace(r#"class="compliance""#, r#"class="vulnerability""#);
    let report = json(&mut scratch.scan(&scratch.save("feed.xml", feed)), 2);
    assert_eq!(report["findings"][0]["result"], "unknown");
}

#[test]
fn a_scan_in_which_no_rule_applies_fails_unless_that_is_allowed() {
    let scratch = Scratch::new();
    let content = scratch.save("kernel.xml", oval(&[case("kernel", "uname", "")]));
    assert!(run(&mut scratch.scan(&content)).exits(1).stderr.contains("nothing was checked"));
    run(scratch.scan(&content).arg("--allow-empty")).ok();
}

#[test]
fn a_relative_path_starts_at_the_working_directory_on_a_host() {
    let scratch = Scratch::new();
    scratch.file("/settings.conf", "insecure\n");
    let in_folder = r#"<path>.</path><filename operation="pattern match">^settings</filename>"#;
    let cases = [text("file", "settings.conf", "^insecure"), case("folder", "file", in_folder)];
    let content = scratch.save("relative.xml", oval(&cases));
    let printed = run(stanchion().current_dir(scratch.root()).args(["oval", "eval"]).arg(content)).ok();
    for index in 0..cases.len() {
        assert!(printed.contains(&format!("{}: true", definition(index))), "{printed}");
    }
}

#[test]
fn a_date_in_the_future_is_no_small_age_and_keeps_its_sign_for_content_that_tests_it() {
    let age = |operation: &str, seconds: i32| {
        case(operation, "variable", "<var_ref>#var1</var_ref>")
            .state(&format!(r#"<value datatype="int" operation="{operation}">{seconds}</value>"#))
            .with(
                r##"<local_variable id="#var1" datatype="int"><time_difference>
                <literal_component>2999-01-01</literal_component></time_difference></local_variable>"##,
            )
    };
    let cases = [
        age("less than or equal", 86_400).is("false"),
        age("greater than or equal", 0).is("false"),
        age("less than", 0).is("true"),
    ];
    check_ours(&Scratch::new(), false, &cases);
}
