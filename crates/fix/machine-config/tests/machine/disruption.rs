use stanchion_machine_config::*;

#[test]
fn only_known_files_spare_a_reboot() {
    assert_eq!(Disruption::of_paths(["/etc/pam.d/su", "/etc/motd"]), Disruption::None);
    let reload = Disruption::Reload(["sshd.service"].into());
    assert_eq!(Disruption::of_paths(["/etc/motd", "/etc/ssh/sshd_config.d/1.conf"]), reload);
    for path in ["/etc/motd2", "/etc/pam.d", "/etc/sysctl.d/1.conf"] {
        assert_eq!(Disruption::of_paths(["/etc/motd", path]), Disruption::Reboot, "{path}");
    }
    let arguments = Config { kernel_arguments: vec!["audit=1".into()], ..Config::default() };
    assert_eq!(disruption(&arguments, &arguments), Disruption::None);
    assert_eq!(disruption(&arguments, &Config::default()), Disruption::Reboot);
}
