---
# One stage of a turn, as stages.py lists its steps and turns.py takes them.
- name: Take this node's next steps
  # The hosts of a batch go side by side, although the turns were queued with a throttle.
  throttle: 0
  block:
    - name: "{{ _rke2_rolling_restart_stage.name }}"
      noderoll:
        _work: step
        _role: "{{ _rke2_rolling_restart_call }}"
      vars:
        _rke2_rolling_restart_target: "{{ _rke2_rolling_restart_step.target }}"
      delegate_to: "{{ _rke2_rolling_restart_step.target.host | default(inventory_hostname) }}"
      become: "{{ _rke2_rolling_restart_step.target.become | default(false) }}"
      loop: "{{ _rke2_rolling_restart_steps | default(_rke2_rolling_restart_stage.steps.get(inventory_hostname, [])) }}"
      loop_control:
        loop_var: _rke2_rolling_restart_step
        # Within a loop, the registered variable holds this item's result.
        label: "{{ _rke2_rolling_restart_taken.summary | default(_rke2_rolling_restart_step.name) }}"
      register: _rke2_rolling_restart_taken
  rescue:
    - name: Note the failure
      ansible.builtin.import_tasks: failure.yml

    - name: Go on through another server, check again, or roll back
      ansible.builtin.include_tasks: "{{ _rke2_rolling_restart_detour.file }}"
      vars:
        _rke2_rolling_restart_steps: "{{ _rke2_rolling_restart_detour.steps }}"
      when: _rke2_rolling_restart_detour.file is truthy
