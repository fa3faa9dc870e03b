---
- name: Roll the nodes
  # The role stops the roll by itself, whatever the enclosing play says about errors.
  ignore_errors: false
  ignore_unreachable: false
  any_errors_fatal: false
  block:
    - name: Read this host's settings
      ansible.builtin.import_tasks: join.yml

    # A dynamic include, so that its run_once tasks fall to a host that takes part.
    - name: Plan, roll and report
      ansible.builtin.include_tasks: roll.yml
