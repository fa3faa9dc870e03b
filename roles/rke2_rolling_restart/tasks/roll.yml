---
- name: Ask the hosts what they are
  ansible.builtin.import_tasks: inspect.yml

- name: Rehearse the roll
  ansible.builtin.import_tasks: plan.yml

# Ansible runs looped includes in the order in which it first meets them. So the first host names every turn, and
# `throttle` makes it the first to answer. The others name only their own, which spares hosts x turns skipped tasks.
- name: Queue the turns in order
  throttle: 1
  block:
    - name: Queue the turns
      ansible.builtin.include_tasks: turn.yml
      loop: >-
        {{ range(rke2_rolling_restart_roll.turns | length) | list
           if inventory_hostname == rke2_rolling_restart_roll.conductor
           else rke2_rolling_restart_roll.places.get(inventory_hostname, {}).get('turns', []) }}
      loop_control:
        loop_var: rke2_rolling_restart_turn

- name: Report, and fail if the roll stopped
  ansible.builtin.import_tasks: finish.yml
