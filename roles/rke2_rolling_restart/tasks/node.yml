---
# A turn has both halves. With skip_checks: [api], each host has one turn to restart and a later one to be proved.
- name: Roll this node, and note how it ended
  # The hosts of a turn go side by side, though the queueing was throttled.
  throttle: 0
  block:
    - name: Take the node out and restart it
      ansible.builtin.include_tasks: out.yml
      when: rke2_rolling_restart_roll.turns[rke2_rolling_restart_turn].restarts

    - name: Bring the node back
      ansible.builtin.import_tasks: back.yml
      when: rke2_rolling_restart_roll.turns[rke2_rolling_restart_turn].proves

    - name: Note that the turn is finished
      ansible.builtin.set_fact:
        rke2_rolling_restart_finished_turn: "{{ rke2_rolling_restart_turn }}"
  rescue:
    - name: Note the failure
      ansible.builtin.set_fact:
        rke2_rolling_restart_failure:
          task: "{{ ansible_failed_task.name | default('') or ansible_failed_task.action | default('a task') }}"
          msg: "{{ ansible_failed_result.msg | default('') or 'A task failed.' }}"
          rc: "{{ ansible_failed_result.rc | default('') }}"
          step: "{{ ansible_failed_result.step | default('') }}"
          lost_host: "{{ ansible_failed_result.lost_host | default('') }}"
          diagnostics: "{{ ansible_failed_result.diagnostics_path | default('') }}"
