---
- name: Check that the release is for this host
  ansible.builtin.assert:
    that: noderoll_host.program is truthy and '+' ~ noderoll_host.product in noderoll_version
    fail_msg: "The host runs {{ noderoll_host.product or 'neither RKE2 nor k3s' }}, and upgrade_version is {{ noderoll_version }}."
    quiet: true
