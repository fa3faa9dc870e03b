---
- name: Roll the nodes
  # The role stops the roll by itself, whatever the enclosing play says about errors.
  ignore_errors: false
  ignore_unreachable: false
  any_errors_fatal: false
  block:
    # The include is dynamic, so that its run_once tasks fall to a host for which the role's `when` holds.
    - name: Roll the nodes
      ansible.builtin.include_tasks: "{{ 'job.yml' if _rke2_rolling_restart_job.stage is defined else 'roll.yml' }}"
