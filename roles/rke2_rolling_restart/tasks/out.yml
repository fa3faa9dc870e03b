---
- name: Run your tasks before the drain
  ansible.builtin.include_tasks: "{{ rke2_rolling_restart_member.hooks.before_drain }}"
  when: rke2_rolling_restart_member.hooks.before_drain is truthy

- name: Check, claim and drain the node
  noderoll:
    state: prepared
    name: "{{ rke2_rolling_restart_node }}"
    batch: "{{ rke2_rolling_restart_place.batch }}"
    claim_for: "{{ rke2_rolling_restart_claim_for or rke2_rolling_restart_place.claim_for }}"
    _role: "{{ rke2_rolling_restart_node_call }}"
  vars:
    rke2_rolling_restart_api: "{{ rke2_rolling_restart_place.api }}"
  delegate_to: "{{ rke2_rolling_restart_api.host }}"
  become: "{{ rke2_rolling_restart_api.become }}"
  when: not rke2_rolling_restart_roll.unchecked
  register: rke2_rolling_restart_prepared

- name: Restart the node
  ansible.builtin.import_tasks: restart.yml
  when: rke2_rolling_restart_roll.unchecked or rke2_rolling_restart_prepared.restart_needed
