---
# Upgrades RKE2 or k3s to -e upgrade_version=v1.34.4+rke2r1. See docs/upgrade.md.
- name: Upgrade the cluster
  ansible.builtin.import_playbook: rke2_rolling_restart.yml
  vars:
    _rke2_rolling_restart_job:
      problem: >-
        {% if noderoll_version is not match('v[0-9]+[.][0-9]+[.][0-9]+(-rc[0-9]+)?[+](rke2r|k3s)[0-9]+$') %}
        Give upgrade_version as a release is named, such as v1.34.4+rke2r1 or v1.34.4+k3s1.
        {% elif noderoll_mirrors | reject('match', 'https?://[^@?# ]+$') | list %}
        upgrade_mirror and upgrade_rpm_mirror must be http or https addresses, with no login or query. The manual says where a login goes.
        {% elif noderoll_source_folder and noderoll_mirrors %}
        Give upgrade_folder or a mirror, not both.
        {% elif noderoll_source_folder and noderoll_source_folder is not directory %}
        upgrade_folder names {{ noderoll_source_folder }}, which is no folder on the controller.
        {% elif noderoll_source_folder is search('[*?[]') %}
        The path of upgrade_folder must have no *, ? or [, which Ansible would take for a pattern.
        {% else %} {% endif %}
      variables: [upgrade_version, upgrade_mirror, upgrade_rpm_mirror, upgrade_folder]
      survey: upgrade/survey.yml
      stage: upgrade/stage.yml
      before_restart_tasks: upgrade/install.yml
      rollback_tasks: upgrade/rollback.yml
      leaves_containers_running: true
    rke2_rolling_restart_expect_version: "{{ noderoll_version }}"
    rke2_rolling_restart_only_if: [version]
    rke2_rolling_restart_etcd_snapshot: "{{ hostvars[inventory_hostname].rke2_rolling_restart_etcd_snapshot | default(true) }}"

    noderoll_version: "v{{ upgrade_version | default('') | string | trim | lower | regex_replace('^v', '') }}"
    noderoll_mirrors: "{{ [upgrade_mirror | default(''), upgrade_rpm_mirror | default('')] | select | map('string') | map('trim') | list }}"
    noderoll_source_folder: "{{ upgrade_folder | expanduser | realpath if upgrade_folder | default('') else '' }}"
    noderoll_host: "{{ _rke2_rolling_restart_inspected.installation }}"
    # Downloads, and what is kept for a rollback. No start of the service reads it.
    noderoll_folder: "{{ noderoll_host.data_dir }}/noderoll-upgrade{{ '-check' if ansible_check_mode else '' }}"
    # By version, so that a rollback never brings back what an older upgrade has left here.
    noderoll_version_before: "{{ _rke2_rolling_restart_schedule.starting[inventory_hostname] }}"
    noderoll_kept: "{{ noderoll_folder }}/kept-{{ noderoll_version_before | regex_replace('[^0-9A-Za-z.+-]', '') }}"
    noderoll_downloads: "{{ noderoll_folder }}/{{ noderoll_version }}"
    noderoll_checksums: sha256sum-{{ noderoll_host.cpu }}.txt
    noderoll_images: >-
      {{ query('ansible.builtin.fileglob', noderoll_source_folder ~ '/' ~ noderoll_host.product ~ '-*images*' ~ noderoll_host.cpu ~ '.tar*')
         | map('basename') | sort if noderoll_source_folder else [] }}
