---
- name: Install the updates
  become: "{{ rke2_rolling_restart_become }}"
  when: not ansible_check_mode and noderoll_others is truthy
  vars:
    noderoll_others: "{{ noderoll_updates | reject('match', noderoll_own_pattern) | unique | list }}"
    noderoll_takes_all: "{{ noderoll_updates | select('match', noderoll_own_pattern) | list is falsy }}"
  block:
    - name: Ask apt again, whose lists may have been refreshed since
      ansible.builtin.import_tasks: list_apt.yml
      when: noderoll_package_manager == 'apt'

    # apt cannot be told to pass over a package for one call, so then it is given the others by name.
    - name: Install them with apt
      ansible.builtin.apt:
        upgrade: "{{ 'dist' if noderoll_takes_all else omit }}"
        name: "{{ omit if noderoll_takes_all else noderoll_others }}"
        state: "{{ 'present' if noderoll_takes_all else 'latest' }}"
        lock_timeout: 300
      environment:
        # Ubuntu's needrestart would restart the node's service before the last check.
        NEEDRESTART_MODE: l
      when: noderoll_package_manager == 'apt'

    - name: Install them with dnf  # noqa: package-latest
      ansible.builtin.dnf:
        name: "*"
        state: latest
        exclude: "{{ noderoll_own_packages | map('regex_replace', '$', '*') | list }}"
        use_backend: "{{ ansible_package_use | default('auto') | regex_replace('^dnf$', 'dnf4') }}"
        lock_timeout: 300
      when: noderoll_package_manager == 'dnf'

    - name: Install them with zypper
      ansible.builtin.command:
        argv: "{{ ['zypper', '--non-interactive', 'update', '--'] + noderoll_others }}"
      environment:
        ZYPP_LOCK_TIMEOUT: "300"
      register: noderoll_zypper
      changed_when: true
      # These two ask for a reboot, and for a restart of zypper itself.
      failed_when: noderoll_zypper.rc not in [0, 102, 103]
      when: noderoll_package_manager == 'zypper'
