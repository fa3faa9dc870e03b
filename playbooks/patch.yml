---
# Installs the operating system's updates, and reboots the nodes that then need it. See docs/patch.md.
- name: Patch the cluster
  ansible.builtin.import_playbook: rke2_rolling_restart.yml
  vars:
    _rke2_rolling_restart_job:
      updates:
        manager: "{{ ansible_package_use | default('auto', true) | string | trim | lower }}"
        left_alone: "{{ noderoll_own_packages }}"
      before_restart_tasks: patch/patch.yml
    rke2_rolling_restart_only_if: [updates, reboot_required]
    rke2_rolling_restart_method: "{{ hostvars[inventory_hostname].rke2_rolling_restart_method | default('auto') }}"

    noderoll_package_manager: "{{ _rke2_rolling_restart_inspected.updates.manager }}"
    # An upgrade of these is one of Kubernetes, which needs its own order and checks.
    noderoll_own_packages: [rke2, k3s, kubelet, kubeadm]
