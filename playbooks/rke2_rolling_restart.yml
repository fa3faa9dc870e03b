---
# Ansible passes over a play without hosts and reports success, so a first play looks for them. It connects to nothing.
- name: Find the cluster
  hosts: all:localhost
  gather_facts: false
  vars: &cluster_groups
    # A play's `hosts` sees no inventory variables, except through hostvars, which --list-hosts does not have.
    named_groups: >-
      {{ [rke2_cluster_group_name] if rke2_cluster_group_name is defined and inventory_hostname is not defined
         else groups.all | map('extract', hostvars) | selectattr('rke2_cluster_group_name', 'defined')
              | map(attribute='rke2_cluster_group_name') | unique | list if hostvars is defined
         else [] }}
    cluster_groups: >-
      {{ named_groups or ['rke2_cluster' if groups.get('rke2_cluster') else 'k3s_cluster' if groups.get('k3s_cluster') else 'k8s_cluster'] }}
  tasks:
    - name: Check that there are hosts to roll
      noderoll_roll:
        step: announce
        report: "{{ rke2_rolling_restart_report_file | default('') }}"
        problem: "{{ '' if hosts_to_roll is truthy else no_hosts }}"
      vars:
        hosts_to_roll: "{{ cluster_groups | select('in', groups) | map('extract', groups) | flatten | intersect(ansible_play_hosts_all) }}"
        no_hosts: >-
          There is no host to roll. The inventory, within any --limit, has none in the group
          {{ named_groups | join(' or ') or 'rke2_cluster, k3s_cluster or k8s_cluster' }}. rke2_cluster_group_name names another group.
      run_once: true

- name: Restart the cluster's nodes in turn
  hosts: "{{ cluster_groups }}"
  gather_facts: false
  strategy: linear
  vars: *cluster_groups
  roles:
    - rke2_rolling_restart
