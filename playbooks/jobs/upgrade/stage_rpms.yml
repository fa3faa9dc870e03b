---
# Fetches the packages of the new version, and for the way back those of the present one.
- name: Fetch and try the packages
  vars:
    noderoll_installed: "{{ dict(['name', 'version', 'release', 'cpu', 'signature'] | zip(noderoll_package.stdout.split(' ', 4))) }}"
    noderoll_new_rpm_version: "{{ noderoll_version[1:] | regex_replace('[+-]', '~') }}"
    noderoll_old_rpm_version: "{{ noderoll_version_before | regex_replace('^v', '') | regex_replace('[+-]', '~') }}"
    noderoll_new_set: {folder: "{{ noderoll_downloads }}/rpms", version: "{{ noderoll_new_rpm_version }}"}
    noderoll_old_set: {folder: "{{ noderoll_kept }}/rpms", version: "{{ noderoll_old_rpm_version }}"}
  block:
    - name: Check that the package is RKE2's own
      ansible.builtin.assert:
        that: noderoll_installed.name == 'rke2-common'
        fail_msg: "{{ noderoll_host.program }} came in the package {{ noderoll_installed.name }}. Upgrade that in your own before_restart_tasks."
        quiet: true

    - name: List the packages that are installed  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [rpm, --query, --all, --queryformat, "%{NAME}\n", rke2-common, rke2-server, rke2-agent]
      register: noderoll_rpm_names
      changed_when: false

    - name: Look for a way back that an earlier run has fetched
      ansible.builtin.stat:
        path: "{{ noderoll_old_set.folder }}/checked"
      register: noderoll_earlier_set

    # The new packages may be installed already, by hand or by an earlier run.
    - name: Fetch each set
      ansible.builtin.include_tasks: fetch_rpms.yml
      loop: >-
        {{ ([] if noderoll_installed.version == noderoll_new_rpm_version else [noderoll_new_set])
           + ([] if noderoll_earlier_set.stat.exists else [noderoll_old_set]) }}
      loop_control:
        loop_var: noderoll_set
        label: "{{ noderoll_set.version }}"
