---
# One stage of a turn, as stages.py lists its steps and turns.py takes them.
- name: Take this node's next steps
  # The hosts of a batch go side by side, although the turns were queued with a throttle.
  throttle: "{{ _rke2_rolling_restart_stage.throttle }}"
  block:
    - name: "{{ _rke2_rolling_restart_stage.name }}"
      noderoll:
        _work: step
        _role: "{{ _rke2_rolling_restart_call }}"
      vars:
        _rke2_rolling_restart_target: "{{ _rke2_rolling_restart_step.target }}"
      delegate_to: "{{ _rke2_rolling_restart_step.target.host | default(inventory_hostname) }}"
      become: "{{ _rke2_rolling_restart_step.target.become | default(false) }}"
      loop: "{{ _rke2_rolling_restart_steps | default(_rke2_rolling_restart_queued) }}"
      loop_control:
        loop_var: _rke2_rolling_restart_step
        # Within a loop, the registered variable holds this item's result.
        label: "{{ _rke2_rolling_restart_taken.summary | default(_rke2_rolling_restart_step.name) }}"
      register: _rke2_rolling_restart_taken
  rescue:
    - name: Note the failure
      ansible.builtin.import_tasks: failure.yml

    # Each of the two can lead to the other, whose rescue then registers its own answer. A detour's steps do nothing once
    # they are taken, but a rollback must be queued only once. So it comes first.
    - name: Roll the turn back
      ansible.builtin.include_tasks: rollback.yml
      when: _rke2_rolling_restart_detour.rolls_back

    - name: Go on through another server, or check again
      ansible.builtin.include_tasks: steps.yml
      vars:
        _rke2_rolling_restart_steps: "{{ _rke2_rolling_restart_detour.steps }}"
      when: _rke2_rolling_restart_detour.steps is truthy
