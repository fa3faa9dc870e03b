---
# Installs the operating system's updates, and reboots the nodes that then need it. See docs/patch.md.
- name: Patch the cluster
  ansible.builtin.import_playbook: rke2_rolling_restart.yml
  vars:
    _rke2_rolling_restart_job:
      survey: patch/survey.yml
      before_restart_tasks: patch/patch.yml
    rke2_rolling_restart_only_if: [updates, reboot_required]
    rke2_rolling_restart_method: "{{ hostvars[inventory_hostname].rke2_rolling_restart_method | default('auto') }}"

    noderoll_host: "{{ _rke2_rolling_restart_inspected.installation }}"
    noderoll_package_manager: "{{ ansible_package_use | default(noderoll_host.package_manager) | string | regex_replace('[45]$', '') }}"
    # An upgrade of these is one of Kubernetes, which needs its own order and checks.
    noderoll_own_packages: [rke2, k3s, kubelet, kubeadm]
    noderoll_own_pattern: "{{ noderoll_own_packages | join('|') }}"
