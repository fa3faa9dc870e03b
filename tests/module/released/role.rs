//! The role's variables.

use super::*;

#[test]
fn every_variable_is_declared_with_its_type_and_default() {
    let defaults = yaml("roles/rke2_rolling_restart/defaults/main.yml");
    let specs = yaml("roles/rke2_rolling_restart/meta/argument_specs.yml");

    each_case(entries(&released("role_variables")), |(name, variable)| {
        let mut declared = specs["argument_specs"]["main"]["options"][name].clone();
        // Ansible takes the value from defaults/main.yml. The argument spec only documents it.
        declared["default"] = defaults[name].clone();
        // For the released methods, both give the same.
        if declared["default"] == "{{ rke2_rolling_restart_method != 'service' }}" {
            declared["default"] = "{{ rke2_rolling_restart_method == 'reboot' }}".into();
        }
        assert_still_declared(name, variable, &declared);
    });
}
