---
- name: Install the updates
  become: "{{ rke2_rolling_restart_become }}"
  when: not ansible_check_mode and noderoll_others is truthy
  vars:
    noderoll_updates: >-
      {{ noderoll_rehearsal.stdout | regex_findall('^Inst ([^ ]+) [^(]', multiline=true) if noderoll_rehearsal.stdout is defined
         else _rke2_rolling_restart_inspected.updates.packages }}
    noderoll_others: "{{ noderoll_updates | reject('match', noderoll_own_pattern) | unique | list }}"
    noderoll_takes_all: "{{ noderoll_updates | select('match', noderoll_own_pattern) | list is falsy }}"
  block:
    - name: Ask apt again, whose lists may have been refreshed since  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [apt-get, --simulate, dist-upgrade]
      changed_when: false
      register: noderoll_rehearsal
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

    # The module dnf needs the system's own Python, which on RHEL 8 is too old for Ansible.
    - name: Install them with dnf  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [dnf, --assumeyes, upgrade, "--exclude={{ noderoll_own_packages | join('*,') }}*"]
      changed_when: true
      when: noderoll_package_manager == 'dnf'

    - name: Install them with zypper
      ansible.builtin.command:
        argv: "{{ ['zypper', '--non-interactive', 'update', '--'] + noderoll_others }}"
      environment:
        ZYPP_LOCK_TIMEOUT: "300"
      register: noderoll_zypper
      changed_when: true
      # 102 asks for a reboot. 103 says that zypper has upgraded itself, and must run again.
      failed_when: noderoll_zypper.rc not in [0, 102]
      until: noderoll_zypper.rc != 103
      retries: 2
      delay: 0
      when: noderoll_package_manager == 'zypper'
