---
# Rolls out -e configure_template=FILE as config.yaml, or as the drop-in that configure_drop_in names. See docs/configure.md.
- name: Configure the cluster
  ansible.builtin.import_playbook: rke2_rolling_restart.yml
  vars:
    _rke2_rolling_restart_job:
      problem: >-
        {% if not configure_template | default('') %}
        Name the template with -e configure_template=FILE.
        {% elif noderoll_template is not file %}
        configure_template names {{ noderoll_template }}, which is no file on the controller.
        {% elif noderoll_drop_in is not match('([A-Za-z0-9_][A-Za-z0-9_.-]*)?$') %}
        configure_drop_in must be a file name without a folder, such as 50-kubelet.yaml.
        {% else %} {% endif %}
      variables: [configure_template, configure_drop_in]
      survey: configure/survey.yml
      stage: configure/stage.yml
      before_restart_tasks: configure/write.yml
      rollback_tasks: kept/restore.yml
      leaves_containers_running: true
    rke2_rolling_restart_only_if: [config]

    noderoll_template: "{{ configure_template | expanduser | realpath }}"
    noderoll_drop_in: "{{ configure_drop_in | default('', true) | string | trim }}"
    # A drop-in is read only if its name ends like this.
    noderoll_drop_in_file: "{{ noderoll_drop_in }}{{ '' if noderoll_drop_in is search('[.]ya?ml$') else '.yaml' }}"
    noderoll_config: "{{ noderoll_host.config_file }}{{ '.d/' ~ noderoll_drop_in_file if noderoll_drop_in else '' }}"
    noderoll_host: "{{ _rke2_rolling_restart_inspected.installation }}"
    # What is kept for a rollback. No start of the service reads it.
    noderoll_folder: "{{ noderoll_host.data_dir }}/noderoll-configure{{ '-check' if ansible_check_mode else '' }}"
    noderoll_kept: "{{ noderoll_folder }}/kept"
