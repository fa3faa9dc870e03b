---
- name: Render the template
  noderoll_job:
    step: try_template
    path: "{{ noderoll_template }}"
    destination: "{{ noderoll_config }}"
  register: noderoll_rendered

- name: Find out what would change
  ansible.builtin.include_tasks: compare.yml
  when: not noderoll_rendered.is_loaded
